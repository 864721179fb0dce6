import type { ModelUsage } from './contract.ts';

/** The total of several turns. An optional figure appears only if some turn has it. */
export function sumModelUsage(usages: Iterable<ModelUsage | undefined>): ModelUsage {
  const total: ModelUsage = { promptTokens: 0, outputTokens: 0 };
  const keys = ['promptTokens', 'outputTokens', 'cachedTokens', 'reasoningTokens', 'costUsd'] as const;
  for (const usage of usages) {
    for (const key of keys) {
      if (usage?.[key] !== undefined) total[key] = (total[key] ?? 0) + usage[key];
    }
  }
  return total;
}
