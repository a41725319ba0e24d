// Where the reader is, kept in the URL's fragment so that the address is always a link to it.
import { useLayoutEffect, useState } from 'preact/hooks';

type Place = 'view' | 'run' | 'node' | 'step' | 'trouble' | 'nth';
type Filter = 'search' | 'status' | 'outcome' | 'agent' | 'kind' | 'page' | 'by' | 'unit' | 'days';

export type Route = Partial<Record<Place | Filter, string>>;

const read = (): Route => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function linkTo(route: Route): string {
  const given = Object.entries(route).filter(([, value]) => value);
  return `#${new URLSearchParams(given).toString().replaceAll('%2F', '/')}`;
}

export function goTo(route: Route): void {
  location.hash = linkTo(route);
}

/** Moves within a page, which adds nothing to the browser's history. */
export function moveTo(route: Route): void {
  history.replaceState(null, '', linkTo(route));
  dispatchEvent(new CustomEvent('moved', { detail: route }));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(read);
  useLayoutEffect(() => {
    // Browsers ignore `replaceState` when it comes too often, as from a held key, so a move brings its route along.
    const follow = (event: Event) => setRoute(event instanceof CustomEvent ? event.detail : read());
    for (const type of ['hashchange', 'moved']) addEventListener(type, follow);
    return () => {
      for (const type of ['hashchange', 'moved']) removeEventListener(type, follow);
    };
  }, []);
  return route;
}
