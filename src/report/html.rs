//! HTML in which text stays text: a string becomes markup only if it is a literal of the program.

use std::fmt::{self, Display};

use crate::error::Printable;
use crate::payment::Money;

/// Markup that is safe to put into a page.
#[derive(Clone, Default)]
pub(super) struct Html(pub String);

/// What can stand in a `{}` of [`html!`].
pub(super) trait Content {
    fn markup(&self) -> impl Display;
}

/// Like `format!`, and escapes each argument that is not [`Html`] already.
macro_rules! html {
    ($template:literal $(, $value:expr)* $(,)?) => {
        // `concat!` keeps a template from capturing a variable, which would not be escaped.
        $crate::report::html::Html(format!(concat!($template) $(, $crate::report::html::Content::markup(&$value))*))
    };
}
pub(super) use html;

impl Content for Html {
    fn markup(&self) -> impl Display {
        &self.0
    }
}

impl Content for str {
    fn markup(&self) -> impl Display {
        quick_xml::escape::escape(Printable(self).to_string())
    }
}

impl Content for String {
    fn markup(&self) -> impl Display {
        self.as_str().markup()
    }
}

impl<T: Content + ?Sized> Content for &T {
    fn markup(&self) -> impl Display {
        (**self).markup()
    }
}

/// Nothing for `None`.
impl<T: Content> Content for Option<T> {
    fn markup(&self) -> impl Display {
        fmt::from_fn(move |f| self.iter().try_for_each(|content| content.markup().fmt(f)))
    }
}

impl Content for u64 {
    fn markup(&self) -> impl Display {
        grouped(&self.to_string())
    }
}

impl Content for Money {
    fn markup(&self) -> impl Display {
        format!("<data value=\"{self}\">{}</data>", grouped(&self.to_string()))
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

/// Sets off the thousands of a number.
fn grouped(number: &str) -> String {
    let (mut text, whole) = (number.to_owned(), number.find('.').unwrap_or(number.len()));
    (1..whole).rev().filter(|at| (whole - at) % 3 == 0).for_each(|at| text.insert(at, ','));
    text
}

/// Text in groups that are easy to compare by eye, and that copy as one word.
pub(super) fn in_groups(text: &str, size: usize) -> Html {
    let letters: Vec<_> = text.chars().collect();
    let groups = letters.chunks(size).map(|group| html!("<i>{}</i>", String::from_iter(group)));
    html!("<code>{}</code>", groups.collect::<Html>())
}
