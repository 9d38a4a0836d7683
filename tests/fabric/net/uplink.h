/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A cable whose other end is in another guest. Userspace carries its bytes across. */
#ifndef IBF_UPLINK_H
#define IBF_UPLINK_H

#include <linux/seq_file.h>

#include "net/port.h"

extern const struct file_operations ibf_uplink_fops;

int ibf_uplink_connect(struct ibf_port *port);
void ibf_uplink_show(struct seq_file *file);

void ibf_uplink_init(void);
void ibf_uplink_exit(void);

#endif
