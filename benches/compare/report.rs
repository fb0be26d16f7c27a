//! The standings as Markdown.

use std::time::Duration;

use crate::peers::Peer;
use crate::race::Standings;

pub fn print(case: &str, standings: &Standings) {
    let Standings { rows, input_bytes, entrants, absent, floors } = standings;
    let paysort = &entrants[0];
    println!("### {case}: {rows} rows, {}\n", size(*input_bytes));
    println!("| program | median time | range | ratio to paysort | peak memory | peak work disk | output |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    for entrant in entrants {
        let [least, median, most] = spread(&entrant.times);
        let ratio = median / spread(&paysort.times)[1];
        let [memory, disk] = match entrant.peer {
            Some(Peer::Postgres) => ["on the server"; 2].map(String::from),
            _ => [entrant.memory_bytes, entrant.disk_bytes].map(size),
        };
        let (title, output) = (entrant.title(), size(entrant.output_bytes));
        println!(
            "| {title} | {median:.3} s | {least:.3}-{most:.3} s | {ratio:.2} | {memory} | {disk} | {output} |"
        );
    }
    println!();
    if !floors.is_empty() {
        let (bytes, floor) = (size(paysort.output_bytes), spread(floors)[1]);
        println!("Merely writing and syncing {bytes} takes {floor:.3} s.");
    }
    for (peer, need) in absent {
        println!("Not run: {} needs {need}.", peer.title());
    }
    println!();
}

/// The least, the median and the most, in seconds.
pub fn spread(times: &[Duration]) -> [f64; 3] {
    let mut times = times.to_vec();
    times.sort();
    let last = times.len() - 1;
    [times[0], (times[last / 2] + times[last.div_ceil(2)]) / 2, times[last]].map(|time| time.as_secs_f64())
}

fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}
