import type { Capabilities, Dtype, ModelPreset } from '../../wasm/engine.js';

/** A preset, less what has a default. */
export interface PresetInput extends Omit<ModelPreset, 'dtype' | 'capabilities'> {
  /** Default: `q8`. */
  dtype?: Dtype;
  /** Default: plain text, in a window of 8,192 tokens or the model's own if that is less. */
  capabilities?: Partial<Capabilities>;
}

/** A preset for a Llama, Qwen2 or Qwen3 model of your own. */
export function definePreset({ dtype = 'q8', capabilities, ...preset }: PresetInput): ModelPreset {
  const plain = {
    supportsTools: false,
    supportsThinking: false,
    supportsVision: false,
    supportsAudio: false,
  };
  return { ...preset, dtype, capabilities: { ...plain, contextWindow: 8192, ...capabilities } };
}

/** A file's size and SHA-256. For JSON the hash is of its compact form, so any spelling passes. */
type Pin = readonly [size: number, sha256: string];

function smollm2(
  size: string,
  revision: string,
  config: Pin,
  weights: Pin,
  rest: Partial<PresetInput> = {},
): ModelPreset {
  const pins: Record<string, Pin> = {
    'config.json': config,
    'generation_config.json': [132, '94987bd98e525181303b20f1e2975c3392f2eefa8f5009cf41bbd5d120494df1'],
    'tokenizer_config.json': [3764, '28f19611ba4deb9e970928adf12cbefda64eb754d6e38da3a397307bee035536'],
    'tokenizer.json': [2_104_556, 'ce3109a954ed4f765bd24871b633dc96de55f89b170f923fb0bcc0350c7984d9'],
    'model.safetensors': weights,
  };
  const files = Object.fromEntries(
    Object.entries(pins).map(([file, [size, sha256]]) => [file, { size, sha256 }]),
  );
  return definePreset({
    model: { modelId: `HuggingFaceTB/SmolLM2-${size}-Instruct`, revision },
    files,
    ...rest,
  });
}

/** SmolLM2-135M-Instruct: a 271 MB download, and 143 MB of weights. For tests and simple rewriting. */
export const smollm2_135m: ModelPreset = /* @__PURE__ */ smollm2(
  '135M',
  '12fd25f77366fa6b3b4b768ec3050bf629380bac',
  [861, '70e9d6bdbc85bd2337559fbd899ff7c456afd836072890a4f99a8d2014d268c0'],
  [269_060_552, '5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c'],
);

/** SmolLM2-360M-Instruct: a 726 MB download, and 385 MB of weights. Start here. */
export const smollm2_360m: ModelPreset = /* @__PURE__ */ smollm2(
  '360M',
  'a10cc1512eabd3dde888204e902eca88bddb4951',
  [846, 'feb33f3c3bdb8f3f120d192da00971c13d82d18b25c3b8f34c2cb2c0a4e3ce97'],
  [723_674_912, 'e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e'],
);

/** The publisher's template with a section for tools, which the model was trained to call. */
const TEMPLATE_WITH_TOOLS = `
{%- set own = messages[0].role == 'system' %}
{{- '<|im_start|>system\\n' }}
{%- if own %}{{ messages[0].content }}
{%- elif not tools %}You are a helpful AI assistant named SmolLM, trained by Hugging Face{% endif %}
{%- if tools %}
{{- '\\n\\n' if own else '' }}You can call functions to answer the user. These are the tools:
<tools>{{ tools | tojson }}</tools>

To call them, reply in exactly this format, with no other text:
<tool_call>[{"name": "function_name", "arguments": {"argument": "value"}}]</tool_call>
If no tool fits, or you have been given a tool's result, answer in plain words.
{%- endif %}
{{- '<|im_end|>\\n' }}
{%- for message in messages[1 if own else 0:] %}
{{- '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\\n' }}`;

/** SmolLM2-1.7B-Instruct: a 3.4 GB download, and 1.1 GB of weights. It can call tools. */
export const smollm2_1_7b: ModelPreset = /* @__PURE__ */ smollm2(
  '1.7B',
  '31b70e2e869a7173562077fd711b654946d38674',
  [908, '1b778e0952606d2c440aed91ca3215b662d0291a20f4b6f74e858d4c4b80cd38'],
  [3_422_777_952, 'f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8'],
  { dtype: 'q4', capabilities: { supportsTools: true }, chatTemplate: TEMPLATE_WITH_TOOLS },
);
