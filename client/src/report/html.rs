//! A report as one file: the page, its views of each event, and the report itself for `dbg open`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use dbg_protocol::answer::Answer;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::format::{Event, Group, Report, groups};
use super::{convert, text};
use crate::hub::Picture;
use crate::show::rows::Rows;
use crate::web::{FILES, views};

pub const DATA_TAG: &str = r#"<script type="application/json" id="report">"#;
/// It can load nothing, and send nothing.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' data:; style-src data:; img-src data:";

fn address(kind: &str, content: &str) -> String {
    format!("data:{kind};charset=utf-8;base64,{}", STANDARD.encode(content))
}

/// No text in it can end its element.
fn embedded(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data").replace('<', "\\u003c")
}

pub fn page(report: &Report) -> String {
    let file = |name| FILES.iter().find(|(own, _)| *own == name).expect("it is one of the page's").1;
    // A module that is a `data:` address has no folder to import from.
    let module = |(name, code): &(&str, &str)| {
        (format!("dbg/{name}"), address("text/javascript", &code.replace("from \"./", "from \"dbg/")).into())
    };
    let imports: Map<_, _> = FILES.iter().filter(|(name, _)| name.ends_with(".js")).map(module).collect();
    let views = json!({"heading": text::heading(report), "first": report.chief_event(), "events": Value::from_iter(report.events.iter().map(|own| event(report, own)))});
    let scripts = format!(
        r#"{DATA_TAG}{}</script>
    <script type="application/json" id="views">{}</script>
    <script type="importmap">{}</script>
    <script type="module">import "dbg/main.js";</script>"#,
        embedded(report),
        embedded(&views),
        json!({"imports": imports}),
    );
    file("index.html")
        .replace(
            "<title>dbg",
            &format!(r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}" /><title>Report of dbg"#),
        )
        .replace("icon.svg", &address("image/svg+xml", file("icon.svg")))
        .replace("page.css", &address("text/css", file("page.css")))
        .replace("<body>", "<body data-report>")
        .replace(r#"<script type="module" src="main.js"></script>"#, &scripts)
}

fn event(report: &Report, event: &Event) -> Value {
    let mut picture = Picture::default();
    (picture.all, picture.states) = (groups(&report.hosts).ranks(), report.states(event));
    (picture.focus, picture.verdict) =
        (event.focus.0.clone(), event.verdict.as_ref().map(|own| std::sync::Arc::new(own.into())));
    let scene = |group: &Group| {
        let frame = |(level, frame): (u32, &super::format::Frame)| {
            let answers: dbg_protocol::Groups<Answer> = frame.answers(&frame.variables(), convert::tree);
            let rows = Rows::merge(&answers).unwrap_or_default().rows;
            let rows = Value::from_iter(rows.iter().map(|row| views::row(row, &group.ranks.0)));
            json!({"leader": views::leader(0, &report.place(group, level)), "rows": frame.sampled.as_ref().map(|_| rows)})
        };
        json!({"ranks": group.ranks, "home": group.home, "frames": Value::from_iter((0..).zip(&group.frames).map(frame))})
    };
    json!({
        "title": text::title(event), "extras": text::extras(event), "picture": views::picture(&picture, &groups(&report.hosts), &[]),
        "stacks": views::stacks(&event.stacks()), "threads": Value::from_iter(event.thread_lists().iter().flat_map(views::threads)),
        "scenes": Value::from_iter(event.groups.iter().filter(|group| !group.frames.is_empty()).map(scene)),
    })
}
