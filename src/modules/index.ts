import type { Module } from '../contracts/module.ts';
import { nodes } from './nodes/index.ts';
import { ghosts, unregistered } from './registration/index.ts';
import { services } from './services/index.ts';

export const MODULES: readonly Module[] = [services, nodes, ghosts, unregistered];
