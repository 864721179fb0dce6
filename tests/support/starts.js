// A start whose response does not reach the page, though the relay has made its job.

/**
 * Lets the next start of `page` through, and keeps the response from it. `made` resolves to the job's id,
 * and `deliver()` hands the response over after all.
 */
export async function holdNextStart(page) {
  let [onMade, deliver] = [];
  const made = new Promise((resolve) => (onMade = resolve));
  const released = new Promise((resolve) => (deliver = resolve));
  let first = true;
  await page.context().route('**/api/inference/job', async (route) => {
    if (!first) return route.fallback();
    first = false;
    // Only the browser knows the name that `plainHttp` gives to loopback.
    const url = Object.assign(new URL(route.request().url()), { hostname: '127.0.0.1' }).href;
    const response = await route.fetch({ url });
    onMade((await response.json()).jobId);
    await released;
    await route.fulfill({ response });
  });
  return { made, deliver };
}

/** Past the client's budget for a start, which is 10 s. It needs `page.clock.install()` before the page loads. */
export const outlastStart = (page) => page.clock.fastForward(11_000);
