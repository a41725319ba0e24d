import { closeSync, constants, openSync, readlinkSync, statSync } from 'node:fs';
import { basename, relative } from 'node:path';
import { findSecretFiles } from '../../core/secret-files.js';
import { realPath, tolerate } from './paths.js';
import type { Site } from './runner.js';

/** Linux's flag for a descriptor that only names a file. Closing one leaves the process's locks alone. */
const O_PATH = 0o10000000;

const REFUSAL = /permission denied|unsupported file type|only add regular files/i;

/**
 * The files that blocks may not read. A file stays hidden when a block moves its folder, or removes the link that
 * marked it.
 */
export class HiddenFiles {
  readonly #known = new Set<string>();
  #outside: Promise<Set<string>[]> | undefined;

  constructor(private readonly site: Site) {}

  /** Real paths. Blocks cannot change `code.readable`, so that is searched once. */
  async find(): Promise<string[]> {
    const { workspace, readable, secrets } = this.site;
    const search = (folder: string) => findSecretFiles(folder, secrets());
    this.#outside ??= Promise.all([...new Set(readable)].map(search));
    for (const files of [await search(workspace), ...(await this.#outside)]) {
      for (const file of files) this.#known.add(file);
    }
    const isThere = (file: string) => realPath(file) === file && tolerate(() => !statSync(file).isDirectory());
    return [...this.#known].filter((file) => isThere(file) && !readable.includes(file));
  }

  /** What to tell the model if a block's output shows that it ran into one of the files. Otherwise empty. */
  explain(files: string[], output: string): string {
    const refusals = output.split('\n').filter((line) => REFUSAL.test(line));
    const file = files.find((each) => refusals.some((line) => line.includes(basename(each))));
    if (!file) return '';
    const name = relative(this.site.workspace, file);
    return `\n[Files that may hold secrets, such as ${name}, are hidden from blocks. Leave them alone, and out of git commands: -- . ':!${name}']\n`;
  }

  /** Call the result when the block has ended, to note where the files are then. */
  follow(files: string[]): () => void {
    const descriptors = files.flatMap((file) => tolerate(() => openSync(file, O_PATH | constants.O_NOFOLLOW)) ?? []);
    return () => {
      for (const descriptor of descriptors) {
        tolerate(() => this.#known.add(readlinkSync(`/proc/self/fd/${descriptor}`)));
        closeSync(descriptor);
      }
    };
  }
}
