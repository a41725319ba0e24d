import type { Usage } from '../../core/usage.js';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat('en');

export const count = (value: number) => whole.format(value);
export const roughly = (value: number) => compact.format(value);
export const words = (code: string) => code.replaceAll('_', ' ');

export function dollars(usd: number): string {
  if (usd > 0 && usd < 0.0001) return '<$0.0001';
  return `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : usd > 0 && usd < 0.1 ? 3 : 2)}`;
}

/** `~` marks an estimate, and `+` tokens that had no price. */
export function cost({ costUsd, estimated, unpriced }: Usage): string {
  if (unpriced && costUsd === 0) return 'no price';
  return `${estimated ? '~' : ''}${dollars(costUsd)}${unpriced ? '+' : ''}`;
}

const UNITS = [
  ['d', 86_400, 'h', 3_600],
  ['h', 3_600, 'm', 60],
  ['m', 60, 's', 1],
] as const;

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.floor(ms))}ms`;
  const seconds = ms / 1000;
  for (const [unit, size, smaller, smallerSize] of UNITS) {
    if (seconds < size) continue;
    const rest = Math.floor((seconds % size) / smallerSize);
    return `${Math.floor(seconds / size)}${unit}${rest ? ` ${rest}${smaller}` : ''}`;
  }
  return `${seconds < 10 ? Math.floor(ms / 100) / 10 : Math.floor(seconds)}s`;
}

export function ago(ms: number): string {
  return ms < 60_000 ? 'just now' : `${duration(ms).split(' ')[0]} ago`;
}

const moments = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

/** In the reader's time zone. */
export const dateAndTime = (time: number) => moments.format(time);
