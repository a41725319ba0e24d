// Ids as people read them, on the page and in a terminal. An id escapes the slashes in a child's name.

const unescaped = (path: string) => path.replace(/%2F|%25/g, decodeURIComponent);

/** The whole id, with each name as its owner gave it. A run's own name is never escaped. */
export function pathOf(id: string): string {
  return id.replace(/\/.*/s, unescaped);
}

/** The last name in an id. */
export function nameOf(id: string): string {
  return id.includes('/') ? unescaped(id.slice(id.lastIndexOf('/') + 1)) : id;
}
