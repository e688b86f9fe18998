// Stands in for node-fetch in the bundle. Naming the globals only on use spares every start from loading them.
export default function fetch(...call: Parameters<typeof globalThis.fetch>): Promise<Response> {
  return globalThis.fetch(...call);
}

export function Headers(): globalThis.Headers {
  return new globalThis.Headers();
}
