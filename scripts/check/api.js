// What the package promises: its exports with every type that they refer to, and its commands and flags.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { descendants, imported, importsOf, parse } from './source.js';

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));

/** The entry's declaration file and all that it leads to, by path. A user's compiler reads every one. */
function load(path, files) {
  if (files.has(path)) return;
  const file = { path, ...parse(path) };
  files.set(path, file);
  for (const specifier of importsOf(file.program)) {
    const next = imported(path, specifier, '.d.ts');
    if (next) load(next, files);
  }
}

function declaredBy(node) {
  return (node.declarations ?? [node]).map(({ id }) => id?.name);
}

/** The declarations that `name` stands for in a file: several for overloads, and none for a global. */
function find(files, file, name, member) {
  const from = (source, wanted) => {
    const next = files.get(imported(file.path, source.value, '.d.ts'));
    return next ? find(files, next, wanted) : [{ foreign: `import type { ${wanted} } from '${source.value}';` }];
  };
  return file.program.body.flatMap((statement) => {
    const { source, specifiers, declaration } = statement;
    if (statement.type === 'ExportAllDeclaration') throw new Error(`${file.path}: name each export, without \`*\`.`);
    if (source) {
      const link = specifiers.find(({ exported, local }) => (exported ?? local).name === name);
      if (!link) return [];
      if (link.type === 'ImportNamespaceSpecifier') return from(source, member);
      return from(source, link.type === 'ImportDefaultSpecifier' ? 'default' : (link.imported ?? link.local).name);
    }
    const node = declaration ?? statement;
    return declaredBy(node).includes(name) ? { file, node, name } : [];
  });
}

function referencesOf(files, { file, node }) {
  return [...descendants(node)].flatMap((part) => {
    if (part.type === 'TSImportType') {
      const next = files.get(imported(file.path, part.source.value, '.d.ts'));
      return next ? find(files, next, part.qualifier.name) : [];
    }
    const heritage = part.type === 'TSInterfaceHeritage' || part.type === 'TSClassImplements';
    const name = part.typeName ?? part.exprName ?? part.superClass ?? (heritage ? part.expression : undefined);
    if (!name) return [];
    return find(files, file, (name.left ?? name.object ?? name).name, (name.right ?? name.property)?.name);
  });
}

/** Without comments, since rewording one breaks no promise. */
function print({ file, node }) {
  let text = '';
  let at = node.start;
  for (const { start, end } of file.comments.filter(({ start }) => start > node.start && start < node.end)) {
    text += file.text.slice(at, start);
    at = end;
  }
  return (text + file.text.slice(at, node.end)).replace(/^declare /, '').replace(/\s*\n/g, '\n');
}

function describeEntry(specifier, path, problems) {
  const files = new Map();
  load(path, files);
  const entry = files.get(path);
  const exported = entry.program.body.flatMap(({ specifiers = [], declaration }) =>
    declaration ? declaredBy(declaration) : specifiers.flatMap((each) => each.exported?.name ?? []),
  );
  const lines = new Map();
  const foreign = new Set();
  const queue = exported.flatMap((name) => find(files, entry, name).map((found) => ({ ...found, as: name })));
  for (const found of queue) {
    if (found.foreign) foreign.add(found.foreign);
    if (found.foreign || lines.has(found.node)) continue;
    const renamed = found.as && found.as !== found.name ? `/* as ${found.as} */ ` : '';
    lines.set(found.node, { ...found, text: `${found.as ? 'export ' : ''}${renamed}${print(found)}` });
    if ([...descendants(found.node)].some(({ type }) => type === 'TSAnyKeyword')) {
      problems.push(`${found.name} in ${found.file.path} is public and has an \`any\`.`);
    }
    queue.push(...referencesOf(files, found));
  }
  for (const file of files.values()) {
    for (const name of importsOf(file.program)) {
      const installed = /^(\.|node:)/.test(name) || /^(@[^/]+\/)?[^/]+/.exec(name)[0] in manifest.dependencies;
      if (!installed) problems.push(`${file.path} needs the types of ${name}, which a user may not have.`);
    }
  }
  const sorted = [...lines.values()].sort((a, b) => a.name.localeCompare(b.name, 'en'));
  const texts = (isExport) => sorted.filter(({ as }) => Boolean(as) === isExport).map(({ text }) => text);
  const referred = [...[...foreign].sort(), ...texts(false)];
  return [`## ${specifier}`, ...texts(true), `## Types that the exports of ${specifier} refer to`, ...referred];
}

/** Usage lines and flags. Descriptions may be reworded, and some defaults depend on the machine. */
function describeCommand(...words) {
  const help = execFileSync(process.execPath, [manifest.bin.rookery, ...words, '--help'], { encoding: 'utf8' });
  const terms = (title) => {
    const section = help.split('\n\n').find((part) => part.startsWith(title)) ?? '';
    return [...section.matchAll(/^ {2}(\S.*?)(?: {2}|$)/gm)].map(([, term]) => term);
  };
  const flags = [...help.matchAll(/^ {2}(-.*?)(?: {2}|$)/gm)].map(([, flag]) => `    ${flag}`);
  const commands = terms('Commands:').map((term) => term.split(' ')[0]);
  return [
    [/^Usage: (.*)/.exec(help)[1], ...flags].join('\n'),
    ...commands.filter((name) => name !== 'help').flatMap((name) => describeCommand(...words, name)),
  ];
}

export function apiReport() {
  const problems = [];
  const entries = Object.entries(manifest.exports).filter(([, { types }]) => types);
  const parts = [
    '# The public API. Written by `npm run check:update`, and compared by `npm run check`.',
    ...entries.flatMap(([at, { types }]) => describeEntry(posix.join(manifest.name, at), posix.join(types), problems)),
    '## Command line',
    ...describeCommand(),
  ];
  return { text: `${parts.join('\n\n')}\n`, problems };
}
