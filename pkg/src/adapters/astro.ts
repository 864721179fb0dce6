// `inbrowser/adapters/astro`
import type { Relay } from '../relay.ts';

/** An endpoint function, as far as the relay needs Astro's `APIRoute`. */
export type AstroRoute = (context: {
  request: Request;
  params: Record<string, string | undefined>;
}) => Promise<Response>;

export interface AstroRouteOptions {
  /** The route parameter that holds the job's id. Default: `id`. */
  jobIdParam?: string;
}

/** Endpoints to export as `POST`, `GET` and `DELETE` from routes that are rendered on demand. */
export function createAstroRoutes(
  relay: Relay,
  { jobIdParam = 'id' }: AstroRouteOptions = {},
): Record<'start' | 'stream' | 'cancel', AstroRoute> {
  return {
    start: ({ request }) => relay.handleStart(request),
    stream: ({ request, params }) => relay.handleStream(request, { jobId: params[jobIdParam] }),
    cancel: ({ request, params }) => relay.handleCancel(request, { jobId: params[jobIdParam] }),
  };
}
