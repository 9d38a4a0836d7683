/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The guest's way to QEMU's puppets: one I/O port and one interrupt. */
#ifndef IBF_PUPPETEER_H
#define IBF_PUPPETEER_H

#include "card/puppet.h"

bool ibf_puppeteer_present(void);
bool ibf_puppet_call(u8 slot, enum puppet_op op, u64 address, const void *buffer, u32 len);
u64 ibf_puppeteer_clock(void);
void ibf_puppeteer_catch_up(void);

int ibf_puppeteer_init(void (*written)(const struct puppet_write *write));
void ibf_puppeteer_exit(void);

#endif
