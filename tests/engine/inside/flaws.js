// Makes a worker's browser worse in the ways that its URL's query names.
const flaws = new URLSearchParams(location.search);
const { Memory, instantiateStreaming } = WebAssembly;

if (flaws.has('noRelaxed')) WebAssembly.validate = () => false;

WebAssembly.Memory = new Proxy(Memory, {
  construct(_, [limits]) {
    const megabytes = Number(flaws.get('reserve') ?? Infinity);
    if (limits.maximum > megabytes * 16) throw new RangeError('could not allocate memory');
    return new Memory({
      ...limits,
      maximum: flaws.has('memory') ? flaws.get('memory') * 16 : limits.maximum,
    });
  },
});

// A module whose one function is `unreachable`.
const TRAP = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 4, 1, 96, 0, 0, 3, 2, 1, 0, 7, 5, 1, 1, 102, 0, 0, 10, 5, 1, 3, 0, 0, 11,
];
const trap = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(TRAP))).exports.f;

const [memories, files] = [[], []];
let [runs, matches] = [0, 0];
WebAssembly.instantiateStreaming = async (response, imports) => {
  // A file that the engine has kept in memory has no URL.
  const file = response.url.split('/').at(-1) || 'kept';
  const { instance, module } = await instantiateStreaming(response, imports);
  const exports = { ...instance.exports };
  files.push(file);
  memories.push(exports.memory);
  if (exports.module_call && (flaws.has('trap') || flaws.has('grammarTrap'))) {
    exports.module_call = (self, text, length, ...rest) => {
      const call = new TextDecoder().decode(new Uint8Array(exports.memory.buffer, text, length).slice());
      if (flaws.has('trap') && call.startsWith('{"run"') && ++runs === 3) trap();
      // A text past the memory's end makes the module trap inside the call.
      const broken = flaws.has('grammarTrap') && call.includes('Allowed') && ++matches === 5;
      return instance.exports.module_call(self, broken ? 2 ** 31 : text, length, ...rest);
    };
  }
  if (exports.selfCheck && flaws.has('wrongDot') && response.url.includes('relaxed'))
    exports.selfCheck = () => 0;
  return { instance: { exports }, module };
};

// The page asks what was loaded, or has the worker throw.
const channel = new BroadcastChannel(flaws.get('channel'));
channel.onmessage = ({ data }) => {
  if (data === 'throw') throw new Error('thrown on purpose');
  if (data === 'report' && files.length > 0) {
    channel.postMessage({
      files,
      modelBytes: memories[files.findIndex((file) => file.startsWith('model'))]?.buffer.byteLength,
      bytes: memories.reduce((sum, memory) => sum + memory.buffer.byteLength, 0),
    });
  }
};
