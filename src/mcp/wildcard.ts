/** Whether a name fits a pattern in which `*` is any text and `?` any character. A name is no path, so `/` is not special. */
export function matches(pattern: string, name: string): boolean {
  const source = pattern
    .trim()
    .replace(/[^\w*?]/g, '\\$&')
    .replace(/\*+/g, '.*')
    .replaceAll('?', '.');
  return new RegExp(`^${source}$`, 's').test(name);
}
