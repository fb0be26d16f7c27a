//! The sheet, from top to bottom.

use std::path::Path;

use super::changes::{Rejected, Reread};
use super::figures::{Account, Currency, Figures, Key};
use super::files::HashedFile;
use super::html::{Html, bar, counted, html, in_groups, section, table};
use crate::job::{JobInfo, Start, State, Summary};
use crate::ledger::Status;
use crate::settings::{ByteSize, Format};

/// How every sheet starts.
pub(super) const START: &str = "<!doctype html>\n<!-- paysort sign-off sheet -->\n";

pub(super) struct Page<'a> {
    pub info: &'a JobInfo,
    pub start: &'a Start,
    pub summary: &'a Summary,
    pub documents: &'a [HashedFile],
    /// `None` for generic XML.
    pub figures: Option<Figures>,
    pub rejects: Option<Rejected>,
    pub inputs: Option<Reread>,
}

/// What the format calls things.
struct Words {
    title: &'static str,
    item: &'static str,
    own_account: &'static str,
    other_party: &'static str,
    date: &'static str,
}

/// A sheet is passed around, so it tells no folders.
fn file_name(path: impl AsRef<Path>) -> String {
    path.as_ref().file_name().unwrap_or_default().to_string_lossy().into()
}

fn in_words(name: impl ToString) -> String {
    name.to_string().replace('_', " ")
}

fn time(rfc_3339: &str) -> String {
    rfc_3339.replacen('T', " ", 1).replace('Z', " UTC")
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let job = &self.info.job;
        let payments = self.figures.iter().flat_map(|figures| [self.totals(figures), self.largest(figures)]);
        let sections = [self.heading(), self.overview(), self.notices()].into_iter().chain(payments);
        let may_be_signed = !matches!(self.info.state, State::Void | State::NeedsReview);
        let rest = [self.rejected(), self.converted(), self.statuses(), self.decisions()];
        let body: Html = sections
            .chain(rest.into_iter().flatten())
            .chain([self.files()])
            .chain(may_be_signed.then(|| self.signatures()))
            .collect();
        let page = html!(
            "<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>Sign-off sheet {}</title>\n<style>\n{}@page {{ @bottom-left {{ content: \"Job {}\" }} }}\n</style></head>\n\
             <body><main>\n{}</main></body></html>\n",
            job,
            Html(include_str!("sheet.css").into()),
            job.replace(|c: char| !c.is_ascii_alphanumeric(), "-"),
            body
        );
        format!("{START}{}", page.0)
    }

    fn words(&self) -> Words {
        let (title, item, own_account, other_party, date) = match self.start.command.settings.format {
            Format::Transfer09 | Format::Transfer03 => {
                ("Credit transfers", "payment", "Paying account", "Payee", "Execution date")
            }
            Format::Debit08 | Format::Debit02 => {
                ("Direct debits", "debit", "Collecting account", "Payer", "Collection date")
            }
            Format::Xml => ("XML document", "row", "", "", ""),
        };
        Words { title, item, own_account, other_party, date }
    }

    fn currencies(&self) -> impl Iterator<Item = (&String, &Currency)> {
        self.figures.iter().flat_map(|figures| &figures.currencies)
    }

    fn heading(&self) -> Html {
        let (settings, state) = (&self.start.command.settings, self.info.state);
        let profile = self.figures.as_ref().map(|_| file_name(settings.profile.as_deref().unwrap_or("sepa")));
        let alert = match state {
            State::Void => Some("This job is void. Do not upload its files."),
            State::NeedsReview => Some("This job needs review. Do not upload its files."),
            _ if self.is_answered() => Some("The bank already has this job. Do not upload it again."),
            _ => None,
        };
        html!(
            "<header><div><p class=kicker>Sign-off sheet</p><h1>{}</h1><p class=lead>{}</p></div>\n\
             <dl><dt>Job<dd><code>{}</code><dt>Created<dd>{}<dt>Format<dd>{}{}<dt>State<dd>{}</dl></header>\n{}",
            self.words().title,
            self.figures.as_ref().map(|figures| &figures.initiator),
            self.info.job,
            time(&self.start.header.created_at),
            settings.format.name(),
            profile.map(|name| html!(", profile {}", name)),
            in_words(state),
            alert.map(|text| html!("<p class=alert><b>{}</b> {}</p>\n", text, self.info.trouble))
        )
    }

    fn overview(&self) -> Html {
        let Summary { rows, payments, rejected, superseded, skipped, groups, .. } = *self.summary;
        let sums = self.currencies().map(|(code, it)| html!("<dd>{} <small>{}</small>", it.total.sum, code));
        let sums =
            self.figures.as_ref().map(|_| html!("<div class=sum><dt>Total{}</div>", Html::from_iter(sums)));
        let left_out = [
            (rejected, "rejected"),
            (superseded, "superseded by a later version"),
            (skipped, "held by earlier jobs"),
        ];
        let left_out =
            left_out.iter().filter(|(count, _)| *count > 0).map(|(count, why)| html!(", {} {}", count, why));
        html!(
            "<dl class=key>{}<div><dt>{}s<dd>{}</div><div><dt>Groups<dd>{}</div><div><dt>Files<dd>{}</div>\
             <div{}><dt>Rejected rows<dd>{}</div></dl>\n<p class=note>{} read: {} written{}.</p>\n",
            sums,
            self.words().item,
            payments,
            groups,
            self.documents.len() as u64,
            (rejected > 0).then(|| html!(" class=warn")),
            rejected,
            counted(rows, "row"),
            payments,
            Html::from_iter(left_out)
        )
    }

    fn notices(&self) -> Html {
        let items = Html::from_iter(self.summary.warnings.iter().map(|warning| html!("<li>{}\n", warning)));
        if items.0.is_empty() {
            items
        } else {
            section("Warnings", html!("<ul class=warnings>{}</ul>", items))
        }
    }

    fn totals(&self, figures: &Figures) -> Html {
        let words = self.words();
        let items = format!(">{}s", words.item);
        let by_account = figures.currencies.iter().flat_map(|(code, currency)| {
            let rows = currency.accounts.iter().map(move |(Key { account, date }, Account { holder, total })| {
                html!(
                    "<tr><td>{}<td class=text>{}<td class=w>{}<td class=n>{}<td class=n>{} <small>{}</small>\n",
                    in_groups(account, 4), holder, date, total.payments, total.sum, code
                )
            });
            let rest = currency.rest().map(|rest| ("rest", "All other accounts and dates", rest));
            let sums = rest.into_iter().chain([("total", "Total", currency.total)]).map(move |(class, label, total)| {
                html!(
                    "<tr class={}><td colspan=3>{}<td class=n>{}<td class=n>{} <small>{}</small>\n",
                    class, label, total.payments, total.sum, code
                )
            });
            rows.chain(sums)
        });
        // Each currency has a scale of its own.
        let by_date = figures.currencies.iter().flat_map(|(code, currency)| {
            let most = currency.periods.values().map(|total| total.sum.units).max().unwrap_or(0);
            currency.periods.iter().enumerate().map(move |(index, (period, total))| {
                html!(
                    "<tr{}><td class=w>{}{}<td class=n>{}<td class=n>{} <small>{}</small>\n",
                    (index == 0).then(|| html!(" class=first")),
                    format!("{period:x<4}"),
                    bar(total.sum.units, most),
                    total.payments,
                    total.sum,
                    code
                )
            })
        });
        let by_account = table(&[words.own_account, "Holder", words.date, &items, ">Amount"], by_account);
        let by_date = table(&[words.date, "", &items, ">Amount"], by_date);
        html!(
            "{}{}",
            section("Totals by date", html!("<figure>{}</figure>", by_date)),
            section("Totals by account, date and currency", by_account)
        )
    }

    fn largest(&self, figures: &Figures) -> Html {
        let words = self.words();
        let rows = figures.currencies.iter().flat_map(|(code, currency)| {
            currency.largest.iter().map(move |payment| {
                html!(
                    "<tr><td class=text>{}<p>{}</p><td class=text>{}<p><code>{}</code></p><td class=w>{}<td class=n>{} <small>{}</small>\n",
                    payment.name, in_groups(&payment.account, 4), payment.text, payment.id, payment.date, payment.amount, code
                )
            })
        });
        section(
            &format!("Largest {}s", words.item),
            table(&[words.other_party, "Reference", "Date", ">Amount"], rows),
        )
    }

    /// A line of the input, with the input's name if there are several.
    fn place(&self, input: &str, line: &str) -> Html {
        html!("{}{}", line, (self.info.inputs.len() > 1).then(|| html!("<p>{}</p>", file_name(input))))
    }

    fn rejected(&self) -> Option<Html> {
        let count = Some(self.summary.rejected).filter(|&count| count > 0)?;
        let kinds =
            self.summary.faults.by_kind.iter().map(|(kind, count)| format!("{} ({count})", in_words(kind)));
        let (note, rows) = match &self.rejects {
            None => {
                (html!("The rejects file is gone or has been edited, so the rows cannot be shown."), None)
            }
            Some(Rejected { rows, file }) => {
                let cut = (count > rows.len() as u64).then(|| {
                    html!("The first {} follow; {} has all.", rows.len() as u64, file_name(&file.path))
                });
                let rows = rows.iter().map(|row| {
                    html!(
                        "<tr><td class=line>{}<td class=text>{}<p>{}</p>\n",
                        self.place(&row.input, &row.line),
                        row.reason,
                        row.cells
                    )
                });
                (cut.unwrap_or_default(), Some(table(&["Line", "Reason, and the row"], rows)))
            }
        };
        let (count, kinds) = (counted(count, "row"), kinds.collect::<Vec<_>>().join(", "));
        Some(section(
            "Rejected rows",
            html!("<p class=note>{} left out. Faults: {}. {}</p>\n{}", count, kinds, note, rows),
        ))
    }

    fn converted(&self) -> Option<Html> {
        let count = Some(self.summary.converted_texts).filter(|&count| count > 0)?;
        let (note, rows) = match &self.inputs {
            None => (
                html!("The input or the profile is no longer at hand as it was, so they cannot be shown."),
                None,
            ),
            Some(Reread { conversions, has_more, .. }) => {
                let rows = conversions.iter().map(|it| {
                    let place = self.place(&it.input, &it.line.to_string());
                    html!(
                        "<tr><td class=line>{}<td class=text>{}<td class=text>{}<td class=text>{}\n",
                        place,
                        it.column,
                        it.before,
                        it.after
                    )
                });
                let cut =
                    has_more.then(|| html!("The first {} different ones follow.", conversions.len() as u64));
                (
                    cut.unwrap_or_default(),
                    Some(table(&["First on line", "Column", "In the input", "In the document"], rows)),
                )
            }
        };
        let count = counted(count, "text");
        Some(section(
            "Converted text",
            html!("<p class=note>{} changed to fit the bank’s characters. {}</p>\n{}", count, note, rows),
        ))
    }

    fn count_of(&self, status: Status) -> u64 {
        self.info.statuses.get(&status.to_string()).copied().unwrap_or(0)
    }

    fn is_answered(&self) -> bool {
        self.figures.is_some() && self.count_of(Status::Unknown) < self.summary.payments
    }

    fn statuses(&self) -> Option<Html> {
        let meaning = |status| match status {
            Status::Unknown => "No answer yet",
            Status::Pending => "Pending",
            Status::Rejected => "Rejected",
            Status::Held => "Rejected as duplicates",
            Status::Accepted => "Accepted",
            Status::Settled => "Settled",
        };
        let counts = Status::ALL.into_iter().rev().map(|status| (status, self.count_of(status)));
        let rows = counts.filter(|&(_, count)| count > 0).map(|(status, count)| {
            html!(
                "<tr><td class=w>{}{}<td class=n>{}\n",
                meaning(status),
                bar(count.into(), self.summary.payments.into()),
                count
            )
        });
        let table = table(&["Status", "", &format!(">{}s", self.words().item)], rows);
        self.is_answered().then(|| section("The bank’s answer", html!("<figure>{}</figure>", table)))
    }

    fn decisions(&self) -> Option<Html> {
        let rows = self.info.decisions.iter().map(|it| {
            html!(
                "<tr><td class=w>{}<td class=text>{}<td class=text>{}<td class=w>{}\n",
                in_words(it.action),
                it.detail,
                it.user,
                time(&it.at)
            )
        });
        (!self.info.decisions.is_empty())
            .then(|| section("Decisions", table(&["Decision", "On", "By", "At"], rows)))
    }

    fn files(&self) -> Html {
        let row = |file: &HashedFile, what: Html| {
            html!(
                "<tr><td class=text><b>{}</b><p>{}</p><td class=hash><code>{}</code><td class=n>{}\n",
                file_name(&file.path),
                what,
                file.sha256,
                ByteSize(file.bytes).to_string()
            )
        };
        let documents = self.documents.iter().zip(&self.summary.files).map(|(file, info)| {
            let header = self
                .figures
                .as_ref()
                .map(|_| html!(", control sum {}<br>Message {}", info.control_sum, info.message_id));
            row(file, html!("{}{}", counted(info.payments, self.words().item), header))
        });
        let inputs =
            self.inputs.iter().flat_map(|inputs| &inputs.files).map(|file| row(file, html!("Input")));
        let rejects = self.rejects.iter().map(|rejects| row(&rejects.file, html!("Rejected rows")));
        let gone = self.inputs.is_none().then(|| {
            let names: Vec<_> = self.info.inputs.iter().map(file_name).collect();
            html!(
                "<p class=note>Built from {}, which could not be read again as it was.</p>",
                names.join(", ")
            )
        });
        section(
            "Files",
            html!("{}{}", table(&["File", "SHA-256", ">Size"], documents.chain(inputs).chain(rejects)), gone),
        )
    }

    fn signatures(&self) -> Html {
        let sums = self.currencies().enumerate().map(|(index, (code, currency))| {
            html!("{} <b>{} {}</b>", if index == 0 { " for" } else { " and" }, currency.total.sum, code)
        });
        let field = |role| html!("<div><h3>{}</h3><p>Name</p><p>Date and signature</p></div>", role);
        html!(
            "<section class=sign><h2>Sign-off</h2>\n<p>I have read this sheet, and release <b>{}</b>{} in {} with the SHA-256 above.</p>\n\
             <div class=fields>{}{}</div>\n<p class=note>Written by paysort {} on {}, from the files themselves.</p></section>\n",
            counted(self.summary.payments, self.words().item),
            Html::from_iter(sums),
            if self.documents.len() == 1 { "the document" } else { "the documents" },
            field("Prepared by"),
            field("Checked and released by"),
            env!("CARGO_PKG_VERSION"),
            time(&format!("{:.0}", jiff::Timestamp::now()))
        )
    }
}
