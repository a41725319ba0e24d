// What the browser keeps for the page: the theme, and whatever has been typed and not yet sent.
import { useState } from 'preact/hooks';

/** Storage throws where a browser has it turned off or it is full, and a value then lasts only as long as the page. */
export function withStorage<T>(name: 'localStorage' | 'sessionStorage', use: (storage: Storage) => T): T | undefined {
  try {
    return use(window[name]);
  } catch {
    return undefined;
  }
}

const drafts = new Map<string, string>();

export function draftOf(key: string): string {
  return drafts.get(key) ?? withStorage('sessionStorage', (storage) => storage.getItem(`rookery ${key}`)) ?? '';
}

export function keepDraft(key: string, text: string): void {
  drafts.set(key, text);
  const name = `rookery ${key}`;
  withStorage('sessionStorage', (storage) => (text ? storage.setItem(name, text) : storage.removeItem(name)));
}

/** Text that outlives its field, and a reload of the tab. */
export function useDraft(key: string): [text: string, setText: (text: string) => void] {
  const [, render] = useState(0);
  return [
    draftOf(key),
    (text) => {
      keepDraft(key, text);
      render((count) => count + 1);
    },
  ];
}

/** Not `randomUUID`, which a page on plain HTTP lacks. */
export function randomKey(): string {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join('');
}
