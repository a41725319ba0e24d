import { availableParallelism } from 'node:os';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { SweepOptions } from '../bench/session.js';
import { wholeNumber } from '../flags.js';

type Flags = SweepOptions & Record<'engines' | 'threads' | 'latency' | 'tokenRate' | 'toolMs' | 'faultRate', number[]>;

const MAX_FAULT_RATE = 0.5;

function faultRate(text: string): number {
  const rate = /^(0|0?\.\d+)$/.test(text.trim()) ? Number(text) : Number.NaN;
  if (rate <= MAX_FAULT_RATE) return rate;
  throw new InvalidArgumentError(`Give a share from 0 to ${MAX_FAULT_RATE}, such as 0.05.`);
}

function axis(flag: string, description: string, parse: (text: string) => number, values: number[]): Option {
  return new Option(`${flag} <list>`, description).default(values, values.join(',')).argParser((text) => {
    if (/,0\d/.test(text)) throw new InvalidArgumentError('Commas separate values, so write 1000 for a thousand.');
    return [...new Set(text.split(',').map(parse))];
  });
}

export function bench(program: Command): void {
  const threads = [0, 1, 2, 4].filter((count) => count <= availableParallelism());
  program
    .command('bench')
    .description('measure this machine against a scripted model')
    .addOption(axis('--engines', 'engines at work at once', wholeNumber(1, 10_000), [1, 100, 1000]))
    .addOption(axis('--threads', 'host threads', wholeNumber(0, 256), threads))
    .addOption(axis('--latency', "ms before the model's first token", wholeNumber(0, 30_000), [50]))
    .addOption(axis('--token-rate', 'tokens a second in each reply, or 0 for all at once', wholeNumber(0, 1000), [0]))
    .addOption(axis('--tool-ms', 'CPU time of each tool call', wholeNumber(0, 10_000), [0]))
    .addOption(axis('--fault-rate', 'share of requests that meet a cut, a 429 or a 500', faultRate, [0]))
    .option('--rounds <n>', 'tool calls by each engine before its answer', wholeNumber(0, 1000), 3)
    .option('--dir <folder>', 'where to make the ledgers, whose disk is part of the result', '.')
    .option('--svg <file>', 'also draw a chart')
    .option('--json', 'write JSON in place of the table')
    .addHelpText('after', '\nA list has commas between its values. Every combination is measured, in a fresh process.')
    .action(async ({ engines, threads, latency, tokenRate, toolMs, faultRate, ...options }: Flags) => {
      const { sweep } = await import('../bench/session.js');
      await sweep({ engines, threads, latencyMs: latency, tokensPerSecond: tokenRate, toolMs, faultRate }, options);
    });
}
