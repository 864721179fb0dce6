// A lone answer of this build, against that of another build of the package.
import { baselineOf, variants } from './contestants.ts';
import { type Bench, loneSpeeds } from './speed.ts';

/** The name of a cell's samples here. They are kept apart from the main comparison's, to stay in pairs. */
export const paired = (cell: string): string => `paired ${cell}`;

/** The two builds answer each prompt back to back, and take turns to go first. */
export async function baseline({ arena, samples, size, rounds, lengths, selected }: Bench): Promise<void> {
  for (const us of variants(size).filter(selected)) {
    const builds = [us, baselineOf(us)];
    for (let round = 0; round < rounds; round++) {
      for (const length of lengths) {
        for (const who of builds) {
          for (const [cell, rate] of await loneSpeeds(arena, who, length))
            samples.add(who, paired(cell), rate);
        }
      }
      builds.reverse();
    }
    for (const who of builds) await arena.dismiss(who);
  }
}
