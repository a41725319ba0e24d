// What surrounds every page: the way to the others, whether the page is live, and the theme.
import type { ComponentChildren } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { ErrorInfo } from '../../core/errors.js';
import { ask } from './api.js';
import { count } from './format.js';
import { usePoll } from './hooks.js';
import { Badge, Problem } from './parts.js';
import { linkTo } from './route.js';
import { withStorage } from './storage.js';

const THEME_KEY = 'rookery-theme';
const { dataset } = document.documentElement;

export function restoreTheme(): void {
  dataset.theme = withStorage('localStorage', (storage) => storage.getItem(THEME_KEY)) ?? '';
}

/** A choice that agrees with the system's is forgotten, so that the page goes back to following it. */
function switchTheme(): void {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  const theme = dataset.theme === other ? '' : other;
  dataset.theme = theme;
  withStorage('localStorage', (storage) => storage.setItem(THEME_KEY, theme));
}

const SECTIONS = {
  runs: 'Runs',
  conversations: 'Conversations',
  inbox: 'Inbox',
  upcoming: 'Upcoming',
  accounts: 'Accounts',
  spend: 'Spend',
};

export type Section = keyof typeof SECTIONS;

const INBOX_POLL_MS = 3_000;

/** Kept here, so that the figure does not blink as one page replaces another. */
let inboxSize = 0;

export function recountInbox(): void {
  dispatchEvent(new Event('recount'));
}

function useInboxSize(): number {
  const [size, setSize] = useState(inboxSize);
  const [asked, setAsked] = useState(0);
  usePoll(
    async () => {
      inboxSize = await ask('inboxSize', {});
      setSize(inboxSize);
    },
    INBOX_POLL_MS,
    asked,
  );
  useEffect(() => {
    const recount = () => setAsked((times) => times + 1);
    addEventListener('recount', recount);
    return () => removeEventListener('recount', recount);
  }, []);
  return size;
}

interface Props {
  title: string;
  section: Section;
  /** Why the page is not up to date. */
  error: ErrorInfo | undefined;
  children: ComponentChildren;
}

export function Frame({ title, section, error, children }: Props) {
  const waiting = useInboxSize();
  const counted = section === 'inbox' && waiting > 0 ? `(${waiting}) ` : '';
  useEffect(() => {
    document.title = `${counted}${title} · Rookery`;
  }, [title, counted]);
  return (
    <>
      <header class="top">
        <a class="brand" href="#view=runs">
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <path d="M4 3h4v3h2V3h4v3h2V3h4v7l-3 2v5l3 2v3H4v-3l3-2v-5l-3-2z" />
          </svg>
          Rookery
        </a>
        <nav aria-label="Sections">
          {Object.entries(SECTIONS).map(([view, label]) => (
            <a key={view} href={linkTo({ view })} aria-current={view === section ? 'page' : undefined}>
              {label}
              {view === 'inbox' && waiting > 0 && <span class="flag">{count(waiting)}</span>}
            </a>
          ))}
        </nav>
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
