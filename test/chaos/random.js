/** A small seeded generator, shared by the test and the program that it runs, so that a seed names one tree. */
export function randomFrom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) || 1;
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  for (let warm = 0; warm < 8; warm++) next();
  const below = (n) => Math.floor(next() * n);
  return { below, chance: (p) => next() < p, pick: (...choices) => choices[below(choices.length)] };
}
