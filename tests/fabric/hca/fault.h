/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A fault that strikes a set number of times. */
#ifndef IBF_FAULT_H
#define IBF_FAULT_H

#include <linux/types.h>

#define IBF_FOREVER (-1)

struct ibf_fault {
	int skip;	/* chances to let pass first */
	int count;	/* strikes left, or IBF_FOREVER */
	int value;	/* what a strike does: a status, an errno or a delay */
	int detail;	/* what it applies to; each kind of fault has its own meaning */
};

static inline bool ibf_fault_strikes(struct ibf_fault *fault)
{
	if (likely(!fault->count))
		return false;
	if (fault->skip) {
		fault->skip--;
		return false;
	}
	if (fault->count != IBF_FOREVER)
		fault->count--;
	return true;
}

/* For a fault whose detail names one target, or is 0 for all of them. */
static inline bool ibf_fault_strikes_at(struct ibf_fault *fault, int target)
{
	return (!fault->detail || fault->detail == target) && ibf_fault_strikes(fault);
}

/* For a fault that refuses the work request at one position in a chain. Returns the error. */
static inline int ibf_fault_refusal(struct ibf_fault *fault, int position)
{
	return fault->detail == position && ibf_fault_strikes(fault) ? -fault->value : 0;
}

#endif
