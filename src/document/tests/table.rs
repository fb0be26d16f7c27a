use super::*;

const BY_KEY: &str = "format = 'xml'\ngroup_by = ['key']";

#[test]
fn any_text_reads_back_the_same() {
    let pieces = [
        "a",
        "word ",
        "&",
        "<",
        "]]>",
        "\"",
        "\r",
        "\n",
        "\t",
        "|",
        "\\",
        "é",
        "\u{FFFD}",
        "😀",
        "0123456789",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let mut cell = || {
            let (kinds, count) = (random.usize(1..=pieces.len()), random.usize(..300) >> random.u32(..8));
            (0..count).map(|_| pieces[random.usize(..kinds)]).collect::<String>()
        };
        let cells = [cell(), cell(), cell()];
        let row = cells.each_ref().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).join(",");
        let document = build(&settings(BY_KEY), &format!("before,key,after\n{row}")).unwrap();
        assert_eq!(["before", "key", "after"].map(|name| texts(&document, name).concat()), cells);
        let tree = roxmltree::Document::parse(&document).unwrap();
        assert_eq!(tree.descendants().find_map(|node| node.attribute("key")), Some(&*cells[1]));
        assert_eq!(document.lines().count(), 6);
    }
}

#[test]
fn a_key_of_several_columns_is_joined_without_the_split_value() {
    let settings = settings("format = 'xml'\ngroup_by = ['A', 'b']\nsplit_by = '2 c'");
    let document = build(&settings, "a,b,2 c\nx|y,z\\,1").unwrap();
    let group = "<PaymentGroup key=\"x\\|y|z\\\\\">\n<Payment><a>x|y</a><b>z\\</b><_2_c>1</_2_c></Payment>\n";
    assert!(document.contains(group), "{document}");
}

#[test]
fn what_xml_cannot_hold_is_a_fault() {
    for barred in ["\0", "\u{B}", "\u{FFFE}", "\u{FFFF}"] {
        let error =
            build(&settings(BY_KEY), &format!("key,note\n{barred},{}{barred}", "a".repeat(40))).unwrap_err();
        assert_eq!(error.faults().by_kind["character"], 2);
    }
}

#[test]
fn later_inputs_are_matched_to_the_first_by_name() {
    let form = Form::new(&settings(BY_KEY), TODAY).unwrap();
    let (first, _) = table("key,one,two", b',');
    let (later, rows) = table("TWO,Key,paysort_reason\n'=2,k,why", b',');
    let (mut record, mut block, mut out) = (Record::default(), Block::default(), Vec::new());
    let binding = form.bind_like(&first, "later.csv", &later, &rows).unwrap();
    assert_eq!(
        binding.check(&rows[0].row(), &mut record, &mut Tally::default(), &mut Vec::new()),
        Checked::Good
    );
    let renderer = form.renderer(&first);
    renderer.block(record.head(), record.key_len(), &mut block);
    renderer.payment(&block, 0, 0, record.body(), &mut out, |_| unreachable!());
    assert_eq!(out, b"<Payment><key>k</key><one></one><two>=2</two></Payment>\n");

    let error = form.bind_like(&first[..2], "later.csv", &later, &rows).err().unwrap();
    assert!(error.message().contains("\"TWO\" that the first input lacks"));
}
