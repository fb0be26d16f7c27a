//! Parses any line, with `jiter`.

use jiter::{Jiter, JiterError, Peek};

use crate::input::CellKind;
use crate::input::decimal::Decimal;

/// The value of one key.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    text: &'a str,
    kind: CellKind,
}

impl Value<'_> {
    pub fn write(self, out: &mut String) -> CellKind {
        if self.kind == CellKind::Number && self.text.contains(['e', 'E']) {
            let Some(number) = Decimal::parse(self.text) else {
                return Self { kind: CellKind::Unusable, ..self }.write(out);
            };
            number.write(1, out);
        } else {
            out.push_str(self.text);
        }
        self.kind
    }
}

/// Keeps its buffers from line to line.
#[derive(Default)]
pub(super) struct Parser {
    key: String,
    tape: Vec<u8>,
}

impl Parser {
    /// Calls `each` with the keys and values of a line, up to its first fault.
    pub fn parse(&mut self, line: &str, mut each: impl FnMut(&str, Value<'_>)) -> Result<(), JiterError> {
        let mut json = Jiter::with_tape(line.as_bytes(), std::mem::take(&mut self.tape));
        let mut next = json.next_object()?;
        while let Some(key) = next {
            key.clone_into(&mut self.key);
            let peek = json.peek()?;
            let value = if peek == Peek::String {
                Value { text: json.known_str()?, kind: CellKind::Text }
            } else {
                let start = json.current_index();
                json.known_skip(peek)?;
                let text = &line[start..json.current_index()];
                match peek {
                    Peek::Null => Value { text: "", kind: CellKind::Text },
                    Peek::True | Peek::False => Value { text, kind: CellKind::Text },
                    Peek::Array | Peek::Object => Value { text, kind: CellKind::Unusable },
                    _ => Value { text, kind: CellKind::Number },
                }
            };
            each(&self.key, value);
            next = json.next_key()?;
        }
        json.finish()?;
        self.tape = json.into_tape();
        Ok(())
    }
}

/// Whether a line is blank, or an object whose values are all null or `""`.
pub(super) fn is_empty(line: &[u8]) -> bool {
    let mut holds_something = false;
    let mut parses =
        |line| Parser::default().parse(line, |_, value| holds_something |= !value.text.is_empty()).is_ok();
    line.trim_ascii().is_empty() || (str::from_utf8(line).is_ok_and(&mut parses) && !holds_something)
}
