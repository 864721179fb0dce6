use futures::{Stream, StreamExt};
use inbrowser_js::{describe, get, iterate_call, to_js};
use js_sys::Uint8Array;
use wasm_bindgen::JsCast;

use crate::Config;
use crate::program::{Invocation, Output};

pub fn run(config: &Config, invocation: Invocation) -> impl Stream<Item = Output> + use<> {
    let run_program = config.run_program.clone();
    let invocation = to_js(&invocation);
    let steps = iterate_call(move |signal| {
        run_program.unchecked_ref::<js_sys::Function>().call2(&run_program, &invocation, signal)
    });
    steps.map(|step| match step.map(JsCast::dyn_into::<Uint8Array>) {
        Ok(Ok(bytes)) => Output::Stdout(bytes.to_vec()),
        Ok(Err(exit)) => Output::Exited {
            status: get(&exit, "status").as_f64().map(|status| status as i32),
            stderr: get(&exit, "stderr").as_string().unwrap_or_default(),
        },
        Err(error) => Output::NotStarted(describe(&error)),
    })
}
