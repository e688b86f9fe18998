import type { Logger } from '../util/log.ts';

/** Written at every log level: it is the only way to undo a removal. */
export function logRemoval(log: Logger, node: string, restore: readonly object[]): void {
  const message = 'removing from the catalog; PUT each body in "restore" to /v1/catalog/register to undo';
  log.child({}, { level: 'info' }).info({ node, restore }, message);
}
