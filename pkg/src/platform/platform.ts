/** Gives a function that runs `work` in the caller's async context, where the runtime has such contexts. */
export type CaptureContext = () => (<Result>(work: () => Result) => Result) | undefined;
