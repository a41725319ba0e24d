import { availableParallelism } from 'node:os';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Workload } from '../../bench/point.js';
import { refuse } from '../../core/check.js';
import { type LoadFlags, period, rate, slos } from '../bench/load/flags.js';
import { dollarsOrNone, wholeNumber } from '../flags.js';

type List = 'engines' | 'threads' | 'latency' | 'tokenRate' | 'toolMs' | 'faultRate' | 'slots';
type Flags = Omit<LoadFlags, 'threads' | 'scripted'> &
  Record<List, number[]> & { rounds: number; conversations?: number[]; posts: number };

const LOAD_GROUP = 'A load test of your agent and server:';
const CONVERSATION_GROUP = 'A sweep of stored conversations:';
const SCRIPTED_GROUP = 'The scripted model:';

const MAX_FAULT_RATE = 0.5;

function faultRate(text: string): number {
  const rate = /^(0|0?\.\d+)$/.test(text.trim()) ? Number(text) : Number.NaN;
  if (rate <= MAX_FAULT_RATE) return rate;
  throw new InvalidArgumentError(`Give a share from 0 to ${MAX_FAULT_RATE}, such as 0.05.`);
}

function axis(flag: string, description: string, parse: (text: string) => number, values?: number[]): Option {
  return new Option(`${flag} <list>`, description).default(values, values?.join(',')).argParser((text) => {
    if (/,0\d/.test(text)) throw new InvalidArgumentError('Commas separate values, so write 1000 for a thousand.');
    return [...new Set(text.split(',').map(parse))];
  });
}

export function bench(program: Command): void {
  const threads = [0, 1, 2, 4].filter((count) => count <= availableParallelism());
  program
    .command('bench')
    .description('load-test your agent and server, or measure this machine against a scripted model')
    .addOption(axis('--engines', 'engines started at once, in a sweep', wholeNumber(1, 10_000), [1, 100, 1000]))
    .addOption(axis('--threads', 'host threads; a load test takes one value', wholeNumber(0, 256), threads))
    .option(
      '--dir <folder>',
      'where to make the ledgers, whose disk is part of the result (default: ., or memory in a load test)',
    )
    .option('--svg <file>', 'also draw a chart')
    .option('--json', 'write JSON in place of the table')
    .optionsGroup(CONVERSATION_GROUP)
    .addOption(
      axis(
        '--conversations',
        'conversations posted to at once, in place of --engines',
        wholeNumber(1, 10_000),
      ).conflicts('engines'),
    )
    .option('--posts <n>', 'posts to each conversation, one after the other', wholeNumber(1, 100), 5)
    .optionsGroup(LOAD_GROUP)
    .option('--config <file>', 'a TypeScript or JavaScript file of engine options')
    .option('--model <name>', 'default: $ROOKERY_MODEL, or gpt-4o')
    .option('--base-url <url>', 'the model server (default: $OPENAI_BASE_URL, or OpenAI)')
    .addOption(new Option('--api <api>', 'the API that the server speaks').choices(['chat', 'responses', 'anthropic']))
    .option('--prompts <file>', 'a prompt on each line, or rows of CSV, TSV, JSON Lines or JSON')
    .option('--prompt <template>', 'makes a prompt of each row, as in "Classify: {{text}}"')
    .addOption(axis('--concurrency', 'tasks to keep going at once', wholeNumber(1, 10_000), [1, 4, 8, 16, 64]))
    .addOption(axis('--rate', 'tasks a second, arriving at random, in place of that', rate).conflicts('concurrency'))
    .addOption(
      new Option('--duration <time>', 'how long to measure each load').argParser(period(100)).default(20_000, '20s'),
    )
    .option('--warmup <time>', 'load before that, unmeasured (default: a fifth of the duration)', period(0))
    .option('--grace <time>', 'the wait for tasks to end after that (default: the duration, or 30s if more)', period(0))
    .option('--slo <objectives>', 'what the best load must meet, as in ttft:p95=500,task:p99=8000', slos)
    .option('--repeat <n>', 'runs of each load, which give the spread', wholeNumber(1, 100), 1)
    .option('--compare <file>', "an earlier test's --json")
    .option(
      '--budget <dollars>',
      'stop before the whole test could spend more (default: 10; none lifts it)',
      dollarsOrNone,
    )
    .option('--budget-tokens <n>', 'the same, in tokens', wholeNumber(0))
    .optionsGroup(SCRIPTED_GROUP)
    .addOption(axis('--latency', "ms before the model's first token", wholeNumber(0, 30_000), [50]))
    .addOption(axis('--token-rate', 'tokens a second in each reply, or 0 for all at once', wholeNumber(0, 1000), [0]))
    .addOption(axis('--slots', 'requests answered at once, or 0 for all', wholeNumber(0, 10_000), [0]))
    .addOption(axis('--tool-ms', 'CPU time of each tool call', wholeNumber(0, 10_000), [0]))
    .addOption(axis('--fault-rate', 'share of requests that meet a cut, a 429 or a 500', faultRate, [0]))
    .option('--rounds <n>', 'tool calls before each answer', wholeNumber(0, 1000), 3)
    .addHelpText(
      'after',
      '\nA list has commas between its values. With no flag of a load test, every combination is measured in a sweep.',
    )
    .action(async (flags: Flags, command: Command) => {
      const given = command.options.filter((option) => command.getOptionValueSource(option.attributeName()) === 'cli');
      if (given.some((option) => option.helpGroupHeading === LOAD_GROUP)) {
        const checked = loadFlagsOf(flags, given);
        return (await import('../bench/load/session.js')).loadTest(checked);
      }
      const workload = workloadOf(flags, given);
      const { threads, latency, tokenRate, toolMs, faultRate, slots, dir = '.' } = flags;
      const engines = flags.conversations ?? flags.engines;
      const { sweep } = await import('../bench/session.js');
      await sweep(
        { engines, threads, latencyMs: latency, tokensPerSecond: tokenRate, toolMs, faultRate, slots },
        workload,
        { ...flags, dir },
      );
    });
}

function workloadOf({ conversations, posts, rounds, faultRate }: Flags, given: Option[]): Workload {
  if (!conversations) {
    if (given.some(({ long }) => long === '--posts'))
      refuse('--posts needs conversations to post to: give --conversations.');
    return { rounds };
  }
  if (faultRate.some((share) => share > 0))
    refuse("--fault-rate is for a sweep of --engines, since a conversation's events do not report retries.");
  return { rounds, posts };
}

/** Refuses a flag that would have no effect, since the figures would then be taken for something that they are not. */
function loadFlagsOf(flags: Flags, given: Option[]): LoadFlags {
  const find = (...names: string[]) => given.find(({ long = '' }) => names.includes(long))?.long;
  const single = (name: List) => {
    const flag = given.find((option) => option.attributeName() === name)?.long;
    return flags[name].length > 1 ? refuse(`A load test takes one value for ${flag}.`) : (flags[name][0] as number);
  };
  const sweeping = find('--engines', '--conversations', '--posts');
  if (sweeping) refuse(`${sweeping} is for a sweep. A load test takes --concurrency or --rate.`);
  if (flags.prompt !== undefined && flags.prompts === undefined)
    refuse('--prompt needs rows to fill it: give --prompts.');
  const threads = find('--threads') ? single('threads') : undefined;
  const own = find('--config', '--model', '--base-url', '--api');
  const scripting = given.find((option) => option.helpGroupHeading === SCRIPTED_GROUP)?.long;
  if (own && scripting) refuse(`${scripting} is for the scripted model, and has no effect with ${own}.`);
  if (own && flags.prompts === undefined)
    refuse('Give --prompts, a file with a prompt on each line or rows as for map.');
  if (flags.prompts !== undefined && !scripting) return { ...flags, threads };
  const scripted = {
    latencyMs: single('latency'),
    tokensPerSecond: single('tokenRate'),
    toolMs: single('toolMs'),
    faultRate: single('faultRate'),
    slots: single('slots'),
    rounds: flags.rounds,
  };
  return { ...flags, threads, scripted };
}
