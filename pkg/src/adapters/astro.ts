// `inbrowser/adapters/astro`
import type { JobOptions, Relay } from '../relay.ts';

/** An endpoint function, as far as the relay needs Astro's `APIRoute`. */
export type AstroRoute = (context: {
  request: Request;
  params: Record<string, string | undefined>;
}) => Promise<Response>;

/** How the routes are laid out. */
export interface AstroRouteOptions {
  /** The route parameter that holds the job's id. Default: `id`. */
  jobIdParam?: string;
}

/** Endpoints to export as `POST`, `GET` and `DELETE` from routes that are rendered on demand. */
export function createAstroRoutes(
  relay: Relay,
  { jobIdParam = 'id' }: AstroRouteOptions = {},
): Record<'start' | 'stream' | 'cancel', AstroRoute> {
  const job = (context: Parameters<AstroRoute>[0]): JobOptions => ({
    jobId: context.params[jobIdParam],
    context,
  });
  return {
    start: (context) => relay.handleStart(context.request, { context }),
    stream: (context) => relay.handleStream(context.request, job(context)),
    cancel: (context) => relay.handleCancel(context.request, job(context)),
  };
}
