/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The commands of the control file. */
#ifndef IBF_CONTROL_H
#define IBF_CONTROL_H

int ibf_control(char *line); /* sleeps */

#endif
