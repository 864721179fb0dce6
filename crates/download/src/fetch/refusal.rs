//! What a status other than success means. No I/O.

use inbrowser_contract::Failure;

use crate::stop::download_failed;

const MAX_QUOTED_CHARS: usize = 300;

#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// The same request may succeed later.
    Busy,
    /// There is no such file. For a 403, this holds what to say if the model cannot do without it.
    Absent(Option<Failure>),
    Lasting(Failure),
}

/// `code` and `message` are the hub's `X-Error-Code` and `X-Error-Message`.
pub fn refusal(url: &str, status: u16, code: Option<&str>, message: Option<&str>) -> Refusal {
    let mut answer = format!("the server answered {status}");
    let told = message.or(code);
    if let Some(told) = told {
        answer += &format!(", \"{}\"", told.chars().take(MAX_QUOTED_CHARS).collect::<String>());
    }
    let failure = |cause, remedy| download_failed(url, &format!("{cause} ({answer})"), remedy);
    let (cause, remedy) = match (status, code) {
        (408 | 429 | 500..=599, _) => return Refusal::Busy,
        (_, Some("GatedRepo")) => (
            "the model is gated",
            "Accept its terms on the hub, then serve a copy of it with `weightsBaseUrl`",
        ),
        (_, Some("RevisionNotFound")) => {
            ("the model has no such revision", "Check `model.revision`")
        }
        // The hub does not tell a stranger which of the two it is, and often sends no code.
        (_, Some("RepoNotFound")) | (401, None) if told.is_some() => (
            "the model does not exist, or is private",
            "Check the spelling of `model.modelId`. Serve a private model with `weightsBaseUrl`",
        ),
        (404, _) => return Refusal::Absent(None),
        // An object store that may not be listed answers so for a file that it does not have.
        (403, None) if told.is_none() => {
            let remedy = "Check that the file may be read by anyone, and that it was uploaded";
            return Refusal::Absent(Some(failure("access is denied", remedy)));
        }
        (401, _) => ("the server asks for credentials", "Let the model's files be read by anyone"),
        (403, _) => ("access is denied", "Choose another model, or serve it with `weightsBaseUrl`"),
        _ => ("the request was refused", "Check `model` and `weightsBaseUrl`"),
    };
    Refusal::Lasting(failure(cause, remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lasting(status: u16, code: Option<&str>, message: Option<&str>) -> String {
        match refusal("https://host/a/b/config.json", status, code, message) {
            Refusal::Lasting(failure) => failure.message,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn each_of_the_hubs_refusals_is_named() {
        for (status, code, message, cause) in [
            (401, Some("GatedRepo"), Some("Please log in."), "is gated"),
            (403, Some("GatedRepo"), None, "is gated"),
            (401, Some("RepoNotFound"), None, "does not exist, or is private"),
            (404, Some("RepoNotFound"), None, "does not exist, or is private"),
            (401, None, Some("Invalid username or password."), "does not exist, or is private"),
            (404, Some("RevisionNotFound"), Some("Invalid rev id: v9"), "no such revision"),
            (403, None, Some("Access to this resource is disabled."), "access is denied"),
            (401, None, None, "asks for credentials"),
            (451, None, None, "answered 451"),
        ] {
            let text = lasting(status, code, message);
            assert!(text.contains(cause) && text.contains(message.unwrap_or("")), "{text}");
        }
    }

    #[test]
    fn only_a_404_or_a_bare_403_may_be_a_file_that_is_absent() {
        assert_eq!(refusal("", 404, Some("EntryNotFound"), Some("No")), Refusal::Absent(None));
        assert_eq!(refusal("", 404, None, None), Refusal::Absent(None));
        assert!(matches!(refusal("", 403, None, None), Refusal::Absent(Some(_))));
    }

    #[test]
    fn timeouts_rate_limits_and_server_errors_pass() {
        for status in [408, 429, 500, 502, 503, 524] {
            assert_eq!(refusal("", status, None, Some("Later")), Refusal::Busy);
        }
    }

    #[test]
    fn a_long_message_is_cut() {
        assert!(lasting(400, None, Some(&"é".repeat(10_000))).len() < 1000);
    }
}
