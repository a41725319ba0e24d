// The finish guards, read in order on a reply with no runnable block. Their word lists are English.
import type { BlockRun, CodeTurn, Guard } from '../core/code.js';
import type { GUARD_NAMES } from './options.js';
import { parseReply } from './parse/reply.js';

export const GUARDS: Record<(typeof GUARD_NAMES)[number], Guard> = {
  'dropped-block': {
    when: (turn) => !turn.expectsOutput && !onlyAsks(turn.prompt) && holdsUnwrittenSource(turn),
    text: 'Your reply shows the contents of a file, but showing them saves nothing. If they belong in the workspace, write the file from a runnable block.',
  },
  'no-edit': {
    when: (turn) => asksForChange(turn.prompt) && claimsChange(turn.reply) && isUnchanged(turn),
    text: 'You describe a change, but no file in the workspace has changed. Make the change from a runnable block, or say that none is needed.',
  },
  'reproduce-first': {
    when: (turn) => BUG_REPORT.test(turn.prompt) && turn.changed.length > 0 && !turn.rounds.flat().some(hasFailed),
    text: 'You changed files for a reported failure, but nothing that you ran ever failed. Show the reported case failing without your fix, then passing with it.',
  },
  'verify-to-green': {
    when: (turn) => {
      const check = turn.rounds
        .flat()
        .findLast((block) => isCheck(block) && block.failure !== 'denied' && block.failure !== 'skipped');
      return turn.changed.length > 0 && check?.failure !== undefined;
    },
    text: 'You changed files, and the last test, build or lint command failed. Fix what it reports and run it again.',
  },
};

/** Matches any of the patterns, but not inside a longer word. White space parts them, so `~` stands for a space. */
function words(alternatives: string): RegExp {
  return new RegExp(
    `(?<![\\p{L}\\p{N}_])(?:${alternatives.trim().split(/\s+/).join('|').replaceAll('~', ' ')})(?![\\p{L}\\p{N}_])`,
    'iu',
  );
}

const CHANGE =
  words(`fix add implement change update edit modify refactor rename remove delete create write rewrite replace
  patch repair correct make move convert migrate upgrade bump resolve set save generate append insert extract port`);

const CHANGE_CLAIM =
  words(`fixed added implemented changed updated edited modified refactored renamed removed deleted created
  wrote written rewrote replaced patched repaired corrected made moved converted migrated upgraded bumped resolved saved
  generated appended inserted extracted ported applied done the~fix now~(?:works|passes|pass|returns|handles)`);

const DENIAL = words(`no not nothing none never already cannot unable without \\p{L}{1,8}n['’]t`);

const BUG_REPORT =
  words(`bugs? buggy fails? failed failing failures? crash(?:es|ed|ing)? broken breaks regression traceback
  incorrect(?:ly)? wrong hangs throws raises (?:does~not|doesn['’]t|not)~work(?:ing)? fix~(?:the|this|an)~(?:error|exception)`);

/** "How do I fix this?" wants an answer. "Can you fix this?" wants the fix. */
const QUESTION =
  /^(?:please )?(?:what|why|how|where|when|which|who|is|are|does|did|should|explain|describe|show me|tell me)\b/i;

const FORBIDDEN = /\b(?:do not|don['’]t|never) \w+/gi;

const CHECK_COMMAND =
  words(`(?:npm|pnpm|yarn|bun|deno)~(?:run~)?(?:t|test|build|lint|check|typecheck) node~--test vitest jest mocha
  tsc eslint biome pytest unittest tox mypy ruff flake8 pylint (?:go|cargo|dotnet|swift)~(?:test|build|check|vet|clippy)
  make ctest mvn gradlew? rspec phpunit (?:node|tsx|python3?|bash|sh)~[\\w./-]{0,80}(?<![a-z])(?:tests?|spec|check)(?:_\\w+)?
  (?:run[_-])?(?:tests?|check|build|lint)\\.sh`);

/** Where a command can start, with the launchers that may come before its name. */
const COMMAND_START =
  /(?:^|[;&|(])[ \t]{0,40}(?:(?:\w{1,40}=\S{0,200}|npx|time|timeout \d{1,6}s?|(?:uv|poetry) run|python3? -m) ){0,4}(?:[\w./-]{0,80}\/)?/gm;

const SOURCE_TAGS = new Set(
  `ts typescript js javascript jsx mjs cjs go rust rs java kotlin swift c cpp c++ h cs csharp ruby rb php lua sql html css scss vue
  svelte json jsonc yaml yml toml ini xml dockerfile makefile diff patch`.split(/\s+/),
);

/** Each line is searched for in all that the turn ran. */
const MAX_BLOCKS_COMPARED = 16;
const MAX_LINES_COMPARED = 64;

function sentences(text: string): string[] {
  return text.split(/(?<=[.!?])\s|\n/).map((sentence) => sentence.trim());
}

function asksForChange(prompt: string): boolean {
  return sentences(prompt).some((sentence) => CHANGE.test(requestIn(sentence).replace(FORBIDDEN, '')));
}

/** The part of a sentence that may give an order: in "Explain the bug and fix it", what follows "and". */
function requestIn(sentence: string): string {
  if (!QUESTION.test(sentence)) return sentence;
  return sentence.endsWith('?') ? '' : (/(?:\band|\bthen|[,;:]) (.*)/.exec(sentence)?.[1] ?? '');
}

function onlyAsks(prompt: string): boolean {
  return (
    !asksForChange(prompt) && sentences(prompt).some((sentence) => QUESTION.test(sentence) || sentence.endsWith('?'))
  );
}

/** A denial counts only ahead of the claim: "fixed, so it does not crash" is still one. */
function claimsChange(reply: string): boolean {
  return sentences(reply).some((sentence) => {
    const claim = CHANGE_CLAIM.exec(sentence);
    return claim !== null && !DENIAL.test(sentence.slice(0, claim.index));
  });
}

/** False if some block's effect is unknown, as after a crash in the middle of it. */
function isUnchanged({ changed, rounds }: CodeTurn): boolean {
  return changed.length === 0 && rounds.flat().every((block) => block.changed);
}

/** Neither a denied block nor one that timed out has an exit code. */
function hasFailed({ exitCode }: BlockRun): boolean {
  return exitCode !== undefined && exitCode !== 0;
}

function isCheck({ language, code }: BlockRun): boolean {
  if (language !== 'bash') return /\b(?:pytest|unittest)\b|\bnode:test\b/.test(code);
  return [...code.matchAll(COMMAND_START)].some(({ index, 0: start }) => {
    const command = code.slice(index + start.length, index + start.length + 120);
    return CHECK_COMMAND.exec(command)?.index === 0;
  });
}

/** A block that a closing summary quotes is not dropped: most of its lines were in a block that ran, or in its output. */
function holdsUnwrittenSource({ reply, rounds }: CodeTurn): boolean {
  const blocks = parseReply(reply, false).filter(({ tag }) => SOURCE_TAGS.has(tag));
  if (blocks.length === 0) return false;
  const squeeze = (text: string) => text.replace(/\\n|[\s\\'"]/g, '');
  const seen = squeeze(
    rounds
      .flat()
      .map(({ code, output, changed }) => (changed?.length === 0 ? output : code + output))
      .join(''),
  );
  return blocks.slice(0, MAX_BLOCKS_COMPARED).some(({ code }) => {
    const lines = code
      .split('\n', MAX_LINES_COMPARED)
      .map((line) => squeeze(line.replace(/^[-+]/, '')))
      .filter(Boolean);
    return lines.filter((line) => seen.includes(line)).length < lines.length / 2;
  });
}
