// What surrounds every page: the way home, whether the page is live, and the theme.
import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import type { ErrorInfo } from '../../core/errors.js';
import { Badge, Problem } from './parts.js';

const THEME_KEY = 'rookery-theme';
const { dataset } = document.documentElement;

/** Storage throws where a browser has it turned off, and the theme then lasts only as long as the page. */
function remember(use: (storage: Storage) => void): void {
  try {
    use(localStorage);
  } catch {}
}

export function restoreTheme(): void {
  remember((storage) => {
    dataset.theme = storage.getItem(THEME_KEY) ?? '';
  });
}

/** A choice that agrees with the system's is forgotten, so that the page goes back to following it. */
function switchTheme(): void {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  const theme = dataset.theme === other ? '' : other;
  dataset.theme = theme;
  remember((storage) => storage.setItem(THEME_KEY, theme));
}

interface Props {
  title: string;
  /** Why the page is not up to date. */
  error: ErrorInfo | undefined;
  children: ComponentChildren;
}

export function Frame({ title, error, children }: Props) {
  useEffect(() => {
    document.title = `${title} · Rookery`;
  }, [title]);
  return (
    <>
      <header class="top">
        <a class="brand" href="#page=1">
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <path d="M4 3h4v3h2V3h4v3h2V3h4v7l-3 2v5l3 2v3H4v-3l3-2v-5l-3-2z" />
          </svg>
          Rookery
        </a>
        <a href="#page=1">Runs</a>
        <span class="push" role="status">
          {error && error.code !== 'not_found' ? (
            <Badge label="Retrying" tone="bad" />
          ) : (
            <Badge label="Live" tone="good" />
          )}
        </span>
        <button type="button" class="icon" aria-label="Switch between light and dark" onClick={switchTheme}>
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <path fill-rule="evenodd" d="M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18zm0 2a7 7 0 0 1 0 14z" />
          </svg>
        </button>
      </header>
      <Problem message={error?.message} />
      {children}
    </>
  );
}
