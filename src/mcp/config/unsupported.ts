/**
 * An entry that is right for another client, but that Rookery cannot run as it is written. The file's other servers
 * still load.
 */
export class Unsupported extends Error {}
