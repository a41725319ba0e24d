import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';
import { Parser } from 'commonmark';
import { complaintsOf, filesIn } from './source.js';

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

/** An export is a promise, so the manual must name it. */
export function unnamedExports(names) {
  const spans = filesIn('docs', /\.md$/).flatMap((page) => nodesOf(page, 'code', 'code_block'));
  const named = new Set(spans.flatMap(({ literal }) => literal.match(/\w+/g) ?? []));
  return names.filter((name) => !named.has(name)).map((name) => `No page in docs names the export ${name}.`);
}
