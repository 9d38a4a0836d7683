// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Each line written to the debugfs file is a call, and reading it gives their replies.
 * If the first line is "atomic" the others run with bottom halves disabled.
 */

#include <linux/debugfs.h>
#include <linux/module.h>

#include "selftest.h"

static DEFINE_MUTEX(lock);
static DEFINE_XARRAY(devices);
static struct dentry *debugfs_file;
static char replies[SZ_256K];
static size_t replies_len;

void reply(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	replies_len += vscnprintf(replies + replies_len, sizeof(replies) - replies_len, fmt, args);
	va_end(args);
}

/* Decodes the call's text as hexadecimal. Returns the number of bytes. */
int take_bytes(struct call *call, void *to, size_t room)
{
	size_t len = strlen(call->text) / 2;

	return len > room || hex2bin(to, call->text, len) ? -EINVAL : len;
}

static const struct command *find_command(const struct command *table, const char *name)
{
	for (; table->name; table++)
		if (!strcmp(table->name, name))
			return table;
	return NULL;
}

static int run_line(char *line)
{
	static struct call call;
	char *words = strsep(&line, ":");
	const char *name = strsep(&words, " ");
	const struct command *command = find_command(object_commands, name) ?:
					find_command(work_commands, name);

	call.text = line ?: "";
	call.taken = 0;
	for (call.count = 0; words; call.count++)
		if (call.count == MAX_WORDS ||
		    kstrtou64(strsep(&words, " "), 0, &call.numbers[call.count]))
			return -EBADMSG;
	return command ? command->run(&call) : -EBADMSG;
}

static int run_lines(char *lines)
{
	int err = 0;

	while (lines && !err)
		err = run_line(strsep(&lines, "\n"));
	return err;
}

static ssize_t calls_write(struct file *file, const char __user *from, size_t len, loff_t *pos)
{
	char *text = memdup_user_nul(from, len);
	size_t prefix;
	int err;

	if (IS_ERR(text))
		return PTR_ERR(text);
	prefix = str_has_prefix(text, "atomic\n");
	mutex_lock(&lock);
	replies_len = 0;
	if (prefix) {
		local_bh_disable();
		err = run_lines(text + prefix);
		local_bh_enable();
	} else {
		err = run_lines(text);
	}
	mutex_unlock(&lock);
	kfree(text);
	return err ?: len;
}

static ssize_t calls_read(struct file *file, char __user *to, size_t len, loff_t *pos)
{
	ssize_t result;

	mutex_lock(&lock);
	result = simple_read_from_buffer(to, len, pos, replies, replies_len);
	mutex_unlock(&lock);
	return result;
}

static const struct file_operations calls_fops = {
	.owner = THIS_MODULE,
	.write = calls_write,
	.read = calls_read,
};

struct ib_device *find_device(const char *name)
{
	struct ib_device *device;
	unsigned long index;

	xa_for_each(&devices, index, device)
		if (!strcmp(dev_name(&device->dev), name))
			return device;
	return NULL;
}

static int add_device(struct ib_device *device)
{
	return xa_insert(&devices, device->index, device, GFP_KERNEL);
}

static void remove_device(struct ib_device *device, void *unused)
{
	mutex_lock(&lock);
	xa_erase(&devices, device->index);
	destroy_objects(device);
	mutex_unlock(&lock);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static int __init selftest_init(void)
{
	int err = ib_register_client(&client);

	if (!err)
		debugfs_file = debugfs_create_file(KBUILD_MODNAME, 0600, NULL, NULL, &calls_fops);
	return err;
}

static void __exit selftest_exit(void)
{
	debugfs_remove(debugfs_file);
	ib_unregister_client(&client);
}

module_init(selftest_init);
module_exit(selftest_exit);

MODULE_DESCRIPTION("Calls verbs on behalf of the software fabric's tests");
MODULE_LICENSE("Dual BSD/GPL");
