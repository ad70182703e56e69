//! The three formats, the ways of saving them, and the errors' places.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::read::decode_strictly;
use super::{Format, Node, Problem, Tree, nearest, printable};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Sample {
    port: u16,
    skip_verify: bool,
    tags: Vec<String>,
    meta: BTreeMap<String, String>,
    token: u8,
}

fn read(format: Format, text: &str) -> Result<Sample, Problem> {
    format.parse(text)?.read()
}

const SPELLINGS: [(Format, &str); 7] = [
    (Format::Toml, "port = 0x50\nskip_verify = true\ntags = ['a, b]']\n[meta]\n'*' = '1.10'"),
    (Format::Toml, "Port = '80'\nskip-verify = 'Yes'\ntags = 'a, b]'\nmeta = { '*' = 1.10 }"),
    (Format::Json, r#"{"Port": 80.0, "SkipVerify": true, "Tags": ["a, b]"], "Meta": {"*": 1.10}, "Token": null}"#),
    (
        Format::Json,
        "{ // \"\n\"port\": \" 80\", /* ] */ \"skip_verify\": 1, \"tags\": [\"a, b]\",], \"meta\": {\"*\": 1.10,},}",
    ),
    (
        Format::Json,
        "# it's {\n{\"port\": 80, # é\n\"skip_verify\": true, \"tags\": \"a, b]\", \"meta\": {\"*\": 1.10}} #",
    ),
    (Format::Hcl, "# }\nport = 80 skip_verify = true\ntags = [\"a, b]\",]\nmeta { \"*\" = \"1.10\" }"),
    (Format::Hcl, "port = \"80\", /* { */ skip_verify = true\ntags = <<-END\n  a, b]\n  END\nmeta = { \"*\": 1.10 }"),
];

#[test]
fn every_spelling_reads_the_same() {
    let meta = [("*".into(), "1.10".into())].into();
    let expected = Sample { port: 80, skip_verify: true, tags: vec!["a, b]".into()], meta, token: 0 };
    for (format, text) in SPELLINGS {
        assert_eq!(read(format, text).as_ref(), Ok(&expected), "{text}");
    }
}

#[test]
fn every_encoding_and_line_ending_reads_the_same() {
    let clean = "a = 'é😀'\nb = 2\n";
    for ending in ["\n", "\r\n", "\r"] {
        for mark in ["", "\u{feff}"] {
            let text = format!("{mark}{}", clean.replace('\n', ending));
            let little = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [little, big, text.into_bytes()] {
                assert_eq!(decode_strictly(bytes).unwrap(), clean);
            }
        }
    }
    let latin = decode_strictly(b"a = 1\nb = '\xe9'".to_vec()).unwrap_err().to_string();
    assert_eq!(latin, "line 2: this is neither UTF-8 nor UTF-16: save the file as UTF-8");
}

#[test]
fn errors_name_the_line_and_the_remedy() {
    for (format, text, expected) in [
        (Format::Toml, "\n\nprot = 1", "line 3: prot: unknown key; did you mean `port`?"),
        (Format::Toml, "xyzzy = 1", "line 1: xyzzy: unknown key; the keys here are port, skip_verify,"),
        (Format::Toml, "port = 1\nport = 2", "line 2: not valid TOML: duplicate key"),
        (Format::Toml, "port = '8.000'", "line 1: port: expected a whole number from 0 to 65535, not \"8.000\""),
        (Format::Toml, "tags = [\n'a',\n['b']]", "line 3: tags: expected a string, not a list"),
        (Format::Toml, "\nport\u{a0}= 1", "invisible U+00A0"),
        (Format::Json, "{\n\"port\": 70000\n}", "line 2: port: expected a whole number"),
        (Format::Json, "{\"port\": 1, \"Port\": 2}", "line 1: `port` is given twice"),
        (Format::Json, "{\n\"port\": 1\n\"tags\": []}", "line 3: not valid JSON"),
        (Format::Json, "{\n\"tags\": [\n\n", "line 2: the JSON ends too early"),
        (Format::Json, "{\n\"tags\": [\"a", "line 2: the JSON ends too early"),
        (Format::Json, "{\"tags\": \"a,\n\"port\": 1}", "line 1: not valid JSON: close the string"),
        (Format::Json, "{\"tags\": [\"#\" \"b\"]}", "line 1: not valid JSON at column 15: expected a comma"),
        (Format::Json, "{“port”: 1}", "curly quotes"),
        (Format::Hcl, "/*\n*/\nmeta {\n a = [1] }", "line 4: meta.a: expected a string"),
        (Format::Hcl, "port\ntags = []", "line 1: not valid HCL: expected = or {"),
        (Format::Hcl, "meta {\n", "close the open block"),
    ] {
        let error = read(format, text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn errors_quote_no_secret() {
    for text in ["token = 'hunter2'", "token = hunter2", "token = 'hunter2", "port = 'http://me:hunter2@host'"] {
        let error = read(Format::Toml, text).unwrap_err().to_string();
        assert!(error.starts_with("line 1") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    for (format, start) in [(Format::Toml, "a = "), (Format::Json, ""), (Format::Hcl, "a = ")] {
        assert!(format.parse(&format!("{start}{}", "[".repeat(100_000))).is_err());
    }
    assert!(Format::Hcl.parse(&"a ".repeat(100_000)).is_err());
}

#[test]
fn values_are_allowed_in_proportion_to_definitions() {
    let numbers = "1,".repeat(400);
    for (format, start, definition, end) in [
        (Format::Toml, "a = [\n", format!("{{ name = 'a', b = [{numbers}] }},\n"), "]"),
        (Format::Hcl, "a = [\n", format!("{{ name = \"a\", b = [{numbers}] }},\n"), "]"),
        (Format::Json, "[\n", format!("{{ \"name\": \"a\", \"b\": [{numbers}] }},\n"), "]"),
    ] {
        let text = format!("{start}{}{end}", definition.repeat(1300));
        let root = format.parse(&text).unwrap();
        assert_eq!(root.get("a").unwrap_or(&root).items().last().unwrap().line, 1301);
        let error = format.parse(&text.replace("name", "size")).unwrap_err().to_string();
        assert!(error.starts_with("line 12") && error.contains("far more values"), "{error}");
    }
}

#[test]
fn damaged_documents_give_a_result_or_an_error_with_a_line() {
    let mut random = fastrand::Rng::with_seed(3);
    let pieces: Vec<char> = "\"\\{}[],=/*#<\né😀".chars().collect();
    for (format, text) in SPELLINGS.iter().cycle().take(3000) {
        let mut damaged: Vec<char> = text.chars().collect();
        damaged.insert(random.usize(..damaged.len()), *random.choice(&pieces).unwrap());
        damaged.truncate(random.usize(1..damaged.len() * 2));
        let damaged = String::from_iter(damaged);
        if let Err(problem) = read(*format, &damaged) {
            assert!(problem.to_string().starts_with("line "), "{damaged}: {problem}");
        }
    }
}

#[test]
fn only_a_close_word_is_suggested() {
    assert_eq!(nearest("Adress", ["name", "address"]), Some("address"));
    assert_eq!(nearest("server", ["service", "services"]), None);
}

#[test]
fn control_characters_are_spelled_out() {
    assert_eq!(printable("é\u{1b}[2J\n\u{9b}\u{202e}"), "é\\u{1b}[2J\\n\\u{9b}\\u{202e}");
}

/// The items of `list` and the other entries, with their lines.
fn contents(tree: &Tree<'_>) -> Result<(Vec<Node>, BTreeMap<String, Node>), Problem> {
    let (mut items, mut others) = (Vec::new(), BTreeMap::new());
    let mut collect = |list| {
        tree.each_item(list, |item| {
            items.push(item.clone());
            Ok(())
        })
    };
    if tree.root.entries().is_empty() {
        collect(&tree.root)?;
    }
    for (position, (key, node)) in tree.root.entries().iter().enumerate() {
        match key.as_str() {
            "list" => collect(node)?,
            _ => drop(others.insert(format!("{position} {key}"), node.clone())),
        }
    }
    Ok((items, others))
}

#[test]
fn a_document_in_pieces_reads_as_it_does_whole() {
    let json = ["{\"a\": [1, {\"list\": \"],\"}]},", "\n{\n\"b\": 2} , // ]\n", "null,", "# }\n [3],\n\n"];
    let inline = ["{ a = [1, { list = \"],\" }] },", "\n{ b = [\n2] } , # ]\n", "4,", " [3],\n\n"];
    let tables = ["[[list]]\na = [\n[1]]\n", " [[ list ]] # x\n[list.b]\nc = '''\n[[list]]\n'''\n", "[[other]]\n\n"];
    let blocks = ["list { a = [1] } ", "list \"x\" {\n b = <<E\n}\nE\n},\n", "other { list {} }\n", "list = {} # }\n"];
    let forms: [(Format, &str, &[&str], &str); 7] = [
        (Format::Json, "[", &json, "]"),
        (Format::Json, "{\"x\": {\"list\": [1, 2, 3]},\n\"list\": [", &json, "0],\n\"y\": 1}"),
        (Format::Hcl, "{\"list\": [", &json, "]}"),
        (Format::Toml, "x = 1\nlist = [", &inline, "]\n[y]\nz = 1"),
        (Format::Hcl, "x = 1\nlist = [", &inline, "]\ny { z = 1 }"),
        (Format::Toml, "x = 1\n", &tables, "[y]\nz = 1"),
        (Format::Hcl, "x = 1\n", &blocks, "y = 1"),
    ];
    let mut random = fastrand::Rng::with_seed(5);
    for (format, start, items, end) in forms {
        let mut times_in_pieces = 0;
        for round in 0..300 {
            let middle: String = (0..random.usize(..12)).map(|_| *random.choice(items).unwrap()).collect();
            let mut text = [start, &middle, end].concat();
            if round % 2 == 1 {
                let at = random.usize(..text.len());
                text.replace_range(at..at + random.usize(..2), random.choice(["", ",", "]", "\n", "\"", "{"]).unwrap());
            }
            let Some(pieces) = Tree::in_pieces(format, &text, |key| key == "list", random.usize(1..80)) else {
                continue;
            };
            times_in_pieces += 1;
            assert_eq!(contents(&pieces), format.parse(&text).and_then(|root| contents(&root.into())), "{text}");
        }
        assert!(times_in_pieces > 100, "{format:?} {start}: {times_in_pieces}");
    }
}
