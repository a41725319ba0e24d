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

/** The nodes that name what an interface extends, directly or through `Pick` or `Omit`. */
function basesOf(node) {
  return (node.extends ?? []).map((base) =>
    ['Pick', 'Omit'].includes(base.expression.name) ? base.typeArguments.params[0] : base,
  );
}

/** A reference with `isBase` only lends its members to an interface, so a user never has to name it. */
function referencesOf(files, { file, node }) {
  const bases = basesOf(node);
  return [...descendants(node)].flatMap((part) => {
    if (part.type === 'TSImportType') {
      const next = files.get(imported(file.path, part.source.value, '.d.ts'));
      return next ? find(files, next, part.qualifier.name) : [];
    }
    const heritage = part.type === 'TSInterfaceHeritage' || part.type === 'TSClassImplements';
    const name = part.typeName ?? part.exprName ?? part.superClass ?? (heritage ? part.expression : undefined);
    if (!name) return [];
    const found = find(files, file, (name.left ?? name.object ?? name).name, (name.right ?? name.property)?.name);
    return found.map((each) => ({ ...each, isBase: bases.includes(part) }));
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

function exportsOf(files, path) {
  const entry = files.get(path);
  return entry.program.body
    .flatMap(({ specifiers = [], declaration }) =>
      declaration ? declaredBy(declaration) : specifiers.flatMap((each) => each.exported?.name ?? []),
    )
    .flatMap((name) => find(files, entry, name).map((found) => ({ ...found, as: name })));
}

/** All that the exports lead to and no entry exports. Only a base or another package's type may be among those. */
function reachedFrom(files, exports, problems) {
  const exported = new Set(exports.map(({ node }) => node));
  const reached = new Map(exports.map((found) => [found.node, found]));
  const foreign = new Set();
  for (const user of reached.values()) {
    if ([...descendants(user.node)].some(({ type }) => type === 'TSAnyKeyword')) {
      problems.add(`${user.name} in ${user.file.path} is public and has an \`any\`.`);
    }
    for (const found of referencesOf(files, user)) {
      if (found.foreign) foreign.add(found.foreign);
      if (found.foreign || exported.has(found.node)) continue;
      if (!found.isBase) problems.add(`${user.name} is public and names ${found.name}, which no entry exports.`);
      reached.set(found.node, found);
    }
  }
  return { foreign: [...foreign].sort(), unexported: [...reached.values()].filter(({ as }) => !as) };
}

function missingPackages(files) {
  const installed = (name) => /^(\.|node:)/.test(name) || /^(@[^/]+\/)?[^/]+/.exec(name)[0] in manifest.dependencies;
  return [...files.values()].flatMap(({ path, program }) =>
    importsOf(program)
      .filter((name) => !installed(name))
      .map((name) => `${path} needs the types of ${name}, which a user may not have.`),
  );
}

function describeAll(declarations) {
  return declarations
    .toSorted((a, b) => a.name.localeCompare(b.name, 'en'))
    .map((found) => {
      const renamed = found.as && found.as !== found.name ? `/* as ${found.as} */ ` : '';
      return `${found.as ? 'export ' : ''}${renamed}${print(found)}`;
    });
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
  const files = new Map();
  const entries = Object.entries(manifest.exports)
    .filter(([, { types }]) => types)
    .map(([at, { types }]) => {
      load(posix.join(types), files);
      return { specifier: posix.join(manifest.name, at), exports: exportsOf(files, posix.join(types)) };
    });
  const exports = entries.flatMap((entry) => entry.exports);
  const problems = new Set(missingPackages(files));
  const { foreign, unexported } = reachedFrom(files, exports, problems);
  const parts = [
    '# The public API. Written by `npm run check:update`, and compared by `npm run check`.',
    ...entries.flatMap((entry) => [`## ${entry.specifier}`, ...describeAll(entry.exports)]),
    '## What the exports import or extend',
    ...foreign,
    ...describeAll(unexported),
    '## Command line',
    ...describeCommand(),
  ];
  return { text: `${parts.join('\n\n')}\n`, exports: exports.map(({ as }) => as), problems: [...problems] };
}
