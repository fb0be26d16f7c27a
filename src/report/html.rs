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

pub(super) fn section(title: &str, body: Html) -> Html {
    html!("<section><h2>{}</h2>\n{}</section>\n", title, body)
}

/// A header that starts with `>` stands over numbers.
pub(super) fn table(headers: &[&str], rows: impl IntoIterator<Item = Html>) -> Html {
    let header = |text: &&str| match text.strip_prefix('>') {
        Some(text) => html!("<th class=n>{}</th>", text),
        None => html!("<th>{}</th>", text),
    };
    let (headers, rows) = (Html::from_iter(headers.iter().map(header)), Html::from_iter(rows));
    html!("<table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table>\n", headers, rows)
}

pub(super) fn counted(count: u64, noun: &str) -> Html {
    html!("{} {}{}", count, noun, (count != 1).then_some("s"))
}

/// One bar of a chart, which is full at `most`.
pub(super) fn bar(units: u128, most: u128) -> Html {
    let width = (units * 1000 / most.max(1)).max(3).to_string();
    html!(
        "<td class=bar><svg viewBox=\"0 0 1000 1\" preserveAspectRatio=\"none\" aria-hidden=\"true\">\
         <rect width=\"{}\" height=\"1\"/></svg></td>",
        width
    )
}
