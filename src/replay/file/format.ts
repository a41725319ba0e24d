// The file that `rookery export` writes: JSON Lines, each with a `type`.

export const FORMAT = 'rookery-run';
export const VERSION = 1;

/** Stands in a message for the data of a `file` line, before that line's id. */
export const FILE_REFERENCE = 'file:';

/** The flags of `rookery run` that shape its agent, and that name nothing to load, start or connect to. */
export const PORTABLE_FLAGS = ['model', 'edits', 'shell', 'delegate', 'isolate', 'mode', 'maxRounds', 'verify'];
