/** What a gate sees, whichever alias the model wrote. */
export type Language = 'bash' | 'python' | 'node' | 'tsx';

const ALIASES: Record<Language, string[]> = {
  bash: ['bash', 'sh', 'shell', 'zsh', 'console'],
  python: ['python', 'py', 'python3'],
  node: ['node'],
  tsx: ['tsx'],
};

const BY_TAG = new Map(
  Object.entries(ALIASES).flatMap(([language, tags]) => tags.map((tag) => [tag, language as Language])),
);

/** Undefined for a tag that does not run. */
export function languageOf(tag: string): Language | undefined {
  return BY_TAG.get(tag.toLowerCase());
}

/** Each form keeps code that starts with a dash from being read as an option. */
export function commandFor(language: Language, code: string): string[] {
  switch (language) {
    case 'bash':
      return ['bash', '-c', code.replace(/^[-+]/, ' $&')];
    case 'python':
      return ['python3', '-c', code];
    case 'node':
      return ['node', '-e', code.replace(/^-/, ' -')];
    case 'tsx':
      // Unlike node, tsx does not tell a module from a script, and only a module may await at the top level.
      return [
        'tsx',
        ...(/\bawait\b/.test(code) && !/\brequire\(/.test(code) ? ['--input-type=module'] : []),
        '-e',
        code.replace(/^-/, ' -'),
      ];
  }
}
