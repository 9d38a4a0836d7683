/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A pcap file of what passes through the switch. */
#ifndef IBF_CAPTURE_H
#define IBF_CAPTURE_H

#include <linux/seq_file.h>

#include "net/packet.h"

extern const struct file_operations ibf_capture_fops;

int ibf_capture_start(size_t size, bool smps); /* sleeps */
void ibf_capture_stop(void);
void ibf_capture_packet(const struct ibf_packet *pkt);
void ibf_capture_show(struct seq_file *file);
void ibf_capture_exit(void);

#endif
