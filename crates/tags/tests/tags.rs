//! What is found never depends on where the text was cut.

use fastrand::Rng;
use inbrowser_contract::Failure;
use inbrowser_contract::engine::{EngineEvent, ThinkingTags};
use inbrowser_tags::{Parser, Reach, Scanner, ThinkingParser, ToolCallParser};

#[test]
fn a_pattern_is_found_however_the_text_is_cut() {
    let mut rng = Rng::with_seed(3);
    let mut word = |most: usize| {
        (0..rng.usize(1..most)).map(|_| ['a', 'é', '你'][rng.usize(..3)]).collect::<String>()
    };
    for _ in 0..2000 {
        let (pattern, pieces) = (word(5), [word(5), word(3), word(5), word(2)]);
        let (mut scanner, mut before) = (Scanner::default(), String::new());
        let found = pieces.iter().any(|piece| {
            scanner.push(piece);
            let scanned = scanner.scan(&[&pattern]);
            before += &scanned.text;
            scanned.found
        });
        if !found {
            before += &scanner.flush();
        }
        assert_eq!(Some(before.as_str()), pieces.concat().split(&pattern).next());
    }
}

/// Checks what `text` becomes, cut at random. Reasoning is shown in upper case, a call as `name(args)`.
fn check<P: Parser>(new: impl Fn() -> P, text: &str, expected: &str) {
    let mut rng = Rng::with_seed(4);
    for _ in 0..100 {
        let (mut parser, mut events, mut rest) = (new(), Vec::new(), text);
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rng.usize(1..=rest.len().min(9)));
            parser.feed(EngineEvent::Token { text: piece.into() }, &mut events);
            rest = after;
        }
        parser.feed(Failure::aborted().into(), &mut events);
        let show = |event| match event {
            EngineEvent::Token { text } => text,
            EngineEvent::Thinking { text } => text.to_uppercase(),
            EngineEvent::ToolCall(call) => format!("{}({})", call.name, call.args),
            _ => ".".into(),
        };
        assert_eq!(events.into_iter().map(show).collect::<String>(), expected);
    }
}

#[test]
fn reasoning_is_split_off_where_its_tags_count() {
    let parser = |reach| move || ThinkingParser::new(ThinkingTags::default(), reach);
    let text = "<think>a</think>b<think>c</think><thi";
    check(parser(Reach::Anywhere), text, "AbC<thi.");
    check(parser(Reach::Leading), text, "Ab<think>c</think><thi.");
}

#[test]
fn a_call_is_parsed_and_what_is_no_call_stays_text() {
    let parser = || ToolCallParser::new(Reach::Anywhere, 7);
    let call = r#"a<tool_call>{"name": "f", "arguments": {"x": "</tool_call>"}}</tool_call>b"#;
    check(parser, call, r#"af({"x":"</tool_call>"})b."#);
    check(
        parser,
        "<tool_call>no</tool_call><tool_call>{",
        "<tool_call>no</tool_call><tool_call>{.",
    );
}
