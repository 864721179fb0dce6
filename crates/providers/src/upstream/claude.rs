//! The `claude` program in print mode, stripped of everything but the model.

use inbrowser_contract::{ModelRequest, ReasoningEffort, Role};
use serde_json::{Value, json};

use super::{anthropic, level, penalises, refuse_unsupported, system_text};
use crate::Config;
use crate::decode::Protocol;
use crate::fault::Fault;
use crate::json::{count, items, sparse, text};
use crate::program::Invocation;
use crate::turn::Turn;

const FLAGS: &[&str] = &[
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--tools=",
    "--strict-mcp-config",
    "--setting-sources=",
    "--disable-slash-commands",
    "--safe-mode",
    "--no-session-persistence",
    "--max-turns=1",
    "--system-prompt-file=../system.txt",
];

/// What the program needs to find its login and the network. An inherited `ANTHROPIC_API_KEY`
/// would silently replace that login, so it is not here.
const INHERITED: &str = "PATH HOME USER LOGNAME LANG TMPDIR XDG_CONFIG_HOME CLAUDE_CONFIG_DIR \
    HTTPS_PROXY https_proxy NO_PROXY no_proxy NODE_EXTRA_CA_CERTS SSL_CERT_FILE \
    SystemRoot USERPROFILE APPDATA LOCALAPPDATA";

/// `credential` is the name and value of the one secret that the program may get.
pub fn invocation(
    config: &Config,
    request: &ModelRequest,
    (credential, secret): (&'static str, &str),
) -> Result<Invocation, Fault> {
    let unsupported = [
        ("tools", !request.enabled_tools().is_empty()),
        ("responseFormat", request.response_format.is_some()),
        ("stop", !request.stop.is_empty()),
        ("seed", request.seed.is_some()),
        ("repetitionPenalty", penalises(request)),
    ];
    refuse_unsupported("The `claude` program", &unsupported)?;

    let mut args = Vec::from_iter(FLAGS.iter().map(ToString::to_string));
    args.push(format!("--model={}", config.model));
    if let Some(effort) = request.reasoning_effort {
        args.extend(thinking_flags(effort));
    }
    let env = [
        ("CLAUDE_CODE_DISABLE_ATTACHMENTS", Some("1".into())),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", request.max_output_tokens.map(|most| most.to_string())),
        ("ANTHROPIC_BASE_URL", config.base_url.clone()),
        (credential, (!secret.is_empty()).then(|| secret.into())),
    ];
    let line = json!({
        "type": "user",
        "message": { "role": "user", "content": prompt(request) },
        "parent_tool_use_id": null,
        // Without this, `@path` in a prompt reads a file, and `/name` runs a command.
        "client_composed": true,
    });
    Ok(Invocation {
        program: config.claude_path.clone().unwrap_or_else(|| "claude".into()),
        args,
        inherited: INHERITED.split(' ').collect(),
        env: env.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        system: system_text(request).unwrap_or_default(),
        stdin: format!("{line}\n"),
    })
}

fn thinking_flags(effort: ReasoningEffort) -> Vec<String> {
    match level(effort) {
        Some(level) => vec![format!("--effort={level}"), "--thinking-display=summarized".into()],
        None => vec!["--thinking=disabled".into()],
    }
}

/// The program takes one message. A longer chat goes in as JSON lines, where no text can pass
/// itself off as another speaker's.
fn prompt(request: &ModelRequest) -> String {
    let chat =
        Vec::from_iter(request.messages.iter().filter(|message| message.role != Role::System));
    if let [only] = chat[..] {
        return only.content().into();
    }
    let lines = chat.iter().map(|message| {
        let calls =
            message.tool_calls.iter().map(|call| json!({ "name": call.name, "args": call.args }));
        let calls = Value::from_iter(calls);
        let line = json!({ "role": message.role, "text": message.content(), "toolCalls": calls });
        format!("\n{}", sparse(line))
    });
    let task = "Here is our chat so far, one JSON message a line. \
        Write only the text of the assistant's next message.\n";
    std::iter::once(task.to_owned()).chain(lines).collect()
}

#[derive(Default)]
pub struct Reader {
    streamed_text: bool,
}

impl Protocol for Reader {
    const JSON_LINES: bool = true;

    /// The program retries by itself, so only its `result` line says whether it failed.
    fn error_in(_line: &Value) -> Option<&Value> {
        None
    }

    fn payload(&mut self, line: &Value, turn: &mut Turn) -> Result<(), Fault> {
        match text(&line["type"]) {
            // `assistant` lines repeat this text.
            "stream_event" => {
                let delta = &line["event"]["delta"];
                self.streamed_text |= delta["text"].is_string();
                anthropic::delta_text(delta, turn);
                Ok(())
            }
            "result" if line["is_error"] == true || line["subtype"] != "success" => {
                Err(failure(line))
            }
            "result" => {
                turn.finish = anthropic::finish(text(&line["stop_reason"]))?;
                if !self.streamed_text {
                    turn.text(text(&line["result"]));
                }
                let models = line["modelUsage"].as_object().into_iter().flatten();
                let thinking = models.filter_map(|(_, usage)| count(&usage["thinkingTokens"]));
                turn.usage = anthropic::usage(&line["usage"]);
                turn.usage.reasoning_tokens = thinking.reduce(u32::saturating_add);
                turn.usage.cost_usd = line["total_cost_usd"].as_f64();
                turn.end()
            }
            _ => Ok(()),
        }
    }
}

fn failure(result: &Value) -> Fault {
    let texts = [&result["result"]].into_iter().chain(items(&result["errors"])).map(text);
    let said = Vec::from_iter(texts).join(" ");
    let said = if said.trim().is_empty() { text(&result["subtype"]) } else { &said };
    let status = result["api_error_status"].as_u64().and_then(|status| status.try_into().ok());
    Fault::reported(status, &said.into())
}
