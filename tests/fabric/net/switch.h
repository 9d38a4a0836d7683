/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The one switch. */
#ifndef IBF_SWITCH_H
#define IBF_SWITCH_H

#include <linux/seq_file.h>

#include "net/port.h"

int ibf_switch_connect(struct ibf_port *port);
void ibf_switch_power(bool on);
void ibf_switch_show_counters(struct seq_file *file);

int ibf_switch_init(void);
void ibf_switch_exit(void);

#endif
