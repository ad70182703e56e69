//! Parses a large document a piece at a time, since a whole tree takes ten times the size of its text.
//!
//! Such a document is nearly all one list. The format finds where that list's items are. The document
//! is parsed without all but the first and last of them, and those in between are parsed as they
//! are asked for. Whatever is unusual or wrong is left to a parse of the whole.

use std::ops::Range;

use compact_str::CompactString;

use super::lines::Lines;
use super::{Format, Node, Problem, Value};

/// In bytes.
const PIECE: usize = 64 * 1024;

pub struct Tree<'a> {
    /// Read its lists through [`Tree::each_item`].
    pub root: Node,
    middle: Option<Middle<'a>>,
}

/// Where a list stands in a text.
pub(super) struct List {
    /// Its key at the top level. `None` if it is the whole document.
    pub key: Option<CompactString>,
    /// Each with the comma and comments that follow it.
    pub items: Vec<Range<usize>>,
    /// What to put before and after some items to make a document of that list alone.
    pub frame: (&'static str, &'static str),
}

/// What a token means for finding the items of a list in brackets.
pub(super) enum Sign {
    Opens,
    Closes,
    Comma,
    Other,
}

/// The items that the root lacks.
struct Middle<'a> {
    format: Format,
    text: &'a str,
    list: List,
    pieces: Vec<Range<usize>>,
}

impl From<Node> for Tree<'_> {
    fn from(root: Node) -> Self {
        Self { root, middle: None }
    }
}

impl<'a> Tree<'a> {
    /// `is_list` tells the keys at the top level that may have a long list.
    pub fn parse(format: Format, text: &'a str, is_list: fn(&str) -> bool) -> Result<Self, Problem> {
        let in_pieces = if text.len() > PIECE { Self::in_pieces(format, text, is_list, PIECE) } else { None };
        in_pieces.map_or_else(|| format.parse(text).map(Self::from), Ok)
    }

    pub(super) fn in_pieces(format: Format, text: &'a str, is_list: fn(&str) -> bool, size: usize) -> Option<Self> {
        let mut list = match format {
            Format::Json => super::json::find_list(text, is_list),
            Format::Toml => super::toml::find_list(text, is_list),
            Format::Hcl => super::hcl::find_list(text, is_list),
        }?;
        let items = std::mem::take(&mut list.items);
        let [_, middle @ .., _] = &items[..] else { return None };
        let root = parse_without(format, text, &joined(middle, usize::MAX))?;
        list.within(&root)?;
        Some(Self { root, middle: Some(Middle { format, text, list, pieces: joined(middle, size) }) })
    }

    /// Visits the items of `list`, which must be the root or a node within it.
    pub fn each_item(&self, list: &Node, mut visit: impl FnMut(&Node) -> Result<(), Problem>) -> Result<(), Problem> {
        let is_cut = |middle: &&Middle<'_>| middle.list.within(&self.root).is_some_and(|cut| std::ptr::eq(cut, list));
        let (Some(middle), [first, last]) = (self.middle.as_ref().filter(is_cut), list.items()) else {
            return list.items().iter().try_for_each(visit);
        };
        visit(first)?;
        let (lines, mut visited) = (Lines::of(middle.text), 1);
        for range in &middle.pieces {
            let Some(piece) = middle.parse(range, lines.at(range.start)) else {
                let whole = middle.format.parse(middle.text)?;
                return middle.list.within(&whole).into_iter().flat_map(Node::items).skip(visited).try_for_each(visit);
            };
            piece.items().iter().try_for_each(&mut visit)?;
            visited += piece.items().len();
        }
        visit(last)
    }
}

impl List {
    /// The items of a list whose opening bracket has been read. Takes each token with its offset.
    pub fn items_in_brackets(tokens: impl Iterator<Item = (Sign, usize)>) -> Option<Vec<Range<usize>>> {
        let (mut starts, mut depth, mut awaits_item) = (Vec::new(), 0_usize, true);
        for (sign, offset) in tokens {
            if depth == 0 && matches!(sign, Sign::Closes) {
                let ends = starts.iter().skip(1).chain([&offset]);
                return Some(starts.iter().zip(ends).map(|(start, end)| *start..*end).collect());
            }
            starts.extend(std::mem::take(&mut awaits_item).then_some(offset));
            match sign {
                Sign::Opens => depth += 1,
                Sign::Closes => depth -= 1,
                Sign::Comma => awaits_item = depth == 0,
                Sign::Other => {}
            }
        }
        None
    }

    fn within<'a>(&self, root: &'a Node) -> Option<&'a Node> {
        let Some(key) = &self.key else { return Some(root) };
        root.entries().iter().find(|(own, _)| own == key).map(|(_, node)| node)
    }
}

impl Middle<'_> {
    /// The list of the items in `range`, which starts on `line`.
    fn parse(&self, range: &Range<usize>, line: usize) -> Option<Node> {
        let (before, after) = self.list.frame;
        let root = self.format.parse(&[before, self.text.get(range.clone())?, after].concat()).ok()?;
        let mut list = match root.value {
            Value::Table(entries) => <[_; 1]>::try_from(entries).ok().map(|[(_, list)]| list)?,
            _ => root,
        };
        renumber(&mut list, &|own| own + line - 1);
        Some(list)
    }
}

/// Joins the ranges that touch, up to about `size`.
fn joined(ranges: &[Range<usize>], size: usize) -> Vec<Range<usize>> {
    let mut joined: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match joined.last_mut().filter(|last| last.end == range.start && last.len() < size) {
            Some(last) => last.end = range.end,
            None => joined.push(range.clone()),
        }
    }
    joined
}

/// The tree of a text with some ranges cut out, and with the lines of the whole text.
fn parse_without(format: Format, text: &str, cuts: &[Range<usize>]) -> Option<Node> {
    let lines = Lines::of(text);
    let (mut rest, mut from, mut missing) = (String::new(), 0, 0);
    // From each of these lines of the rest, so many lines are missing.
    let mut gaps = vec![(0, 0)];
    for cut in cuts {
        let (first, last) = (lines.at(cut.start), lines.at(cut.end));
        rest += text.get(from..cut.start)?;
        rest.push(if first == last { ' ' } else { '\n' });
        missing += (last - first).saturating_sub(1);
        gaps.extend((first != last).then_some((last - missing, missing)));
        from = cut.end;
    }
    rest += text.get(from..)?;
    let mut root = format.parse(&rest).ok()?;
    renumber(&mut root, &|line| line + gaps[gaps.partition_point(|(from, _)| *from <= line) - 1].1);
    Some(root)
}

fn renumber(node: &mut Node, true_line: &impl Fn(usize) -> usize) {
    node.line = true_line(node.line);
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| renumber(item, true_line)),
        Value::Table(entries) => entries.iter_mut().for_each(|(_, value)| renumber(value, true_line)),
        Value::Null | Value::Scalar(_) => {}
    }
}
