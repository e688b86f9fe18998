const condaPlatforms: Partial<Record<string, string>> = { x64: 'linux-64', arm64: 'linux-aarch64' };

/** conda's name for a machine that can run the lab. */
export function condaPlatform(os: string, architecture: string): string {
  const platform = os === 'linux' ? condaPlatforms[architecture] : undefined;
  if (platform) return platform;
  throw new Error(
    `The lab needs Linux on x64 or arm64, and this is ${os} on ${architecture}: it runs Linux builds of the ` +
      'Kubernetes and Consul servers, each on its own loopback address. Use a Linux VM, a container or WSL 2. ' +
      '`npm run test:unit` and `npm run build` need no servers.',
  );
}
