import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';
import { Parser } from 'commonmark';
import { complaintsOf, descendants, filesIn, parse } from './source.js';

const pages = () => [
  ...readdirSync('.').filter((name) => name.endsWith('.md')),
  ...['docs', 'bench', 'examples'].flatMap((folder) => filesIn(folder, /\.md$/)),
];

function* within(parent) {
  for (let node = parent.firstChild; node; node = node.next) {
    yield node;
    yield* within(node);
  }
}

function nodesOf(page, ...types) {
  return [...within(new Parser().parse(readFileSync(page, 'utf8')))].filter(({ type }) => types.includes(type));
}

/** Compiles each `ts` sample as a module of its own, with a user's strict settings. */
export function brokenSamples() {
  // Inside the package, so that 'rookery' resolves through its own `exports`.
  mkdirSync('.rookery', { recursive: true });
  const folder = mkdtempSync('.rookery/samples-');
  try {
    const origins = pages().flatMap((page) =>
      nodesOf(page, 'code_block')
        .filter(({ info }) => /^(ts|typescript)\b/.test(info))
        .map(({ literal, sourcepos: [[line]] }) => ({ page, line, literal })),
    );
    for (const [n, { literal }] of origins.entries()) writeFileSync(`${folder}/${n}.ts`, literal);
    const compilerOptions = { moduleDetection: 'force', noUncheckedIndexedAccess: false };
    const config = { extends: '../../tsconfig.json', compilerOptions, include: ['*.ts'] };
    writeFileSync(`${folder}/tsconfig.json`, JSON.stringify(config));
    return complaintsOf('tsc', '-p', folder, '--pretty', 'false').map((complaint) =>
      complaint.replace(
        /^\.rookery\/[^/]+\/(\d+)\.ts\((\d+),\d+\)/,
        (_, n, line) => `${origins[n].page}:${origins[n].line + Number(line)}`,
      ),
    );
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** As GitHub makes them. */
function anchorsOf(page) {
  const anchors = new Set();
  for (const heading of nodesOf(page, 'heading')) {
    const title = [...within(heading)].map(({ literal }) => literal ?? '').join('');
    const slug = title
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-');
    let anchor = slug;
    for (let n = 1; anchors.has(anchor); n++) anchor = `${slug}-${n}`;
    anchors.add(anchor);
  }
  return anchors;
}

export function brokenLinks() {
  return pages().flatMap((page) =>
    nodesOf(page, 'link', 'image').flatMap(({ destination }) => {
      if (/^[a-z]+:/.test(destination)) return [];
      const [path, anchor] = decodeURI(destination).split('#');
      const target = path ? posix.join(page, '..', path) : page;
      if (!existsSync(target)) return `${page}: ${destination} names no file.`;
      const found = !anchor || !target.endsWith('.md') || anchorsOf(target).has(anchor);
      return found ? [] : `${page}: ${destination} names no heading.`;
    }),
  );
}

/** Programs never meet the errors of these folders, nor these, which are caught or printed before they get that far. */
const UNSEEN = {
  folders: /^src\/(cli|bench|dashboard\/page)\//,
  codes: ['link_closed', 'ticket_void', 'listen_failed'],
};

/** An error's code is a promise, so the manual must name it. */
export function unnamedCodes() {
  const named = filesIn('docs', /\.md$/).flatMap((page) => nodesOf(page, 'code').map(({ literal }) => literal));
  const known = new Set([...named, ...UNSEEN.codes]);
  return filesIn('src', /\.ts$/)
    .filter((file) => !UNSEEN.folders.test(file))
    .flatMap((file) =>
      [...descendants(parse(file).program)]
        .filter(({ type, callee }) => type === 'NewExpression' && /^(Rookery|Model)Error$/.test(callee.name))
        .map(({ arguments: [code] }) => code.value)
        .filter((code) => code && !known.has(code))
        .map((code) => `${file}: no page in docs names the code ${code}.`),
    );
}
