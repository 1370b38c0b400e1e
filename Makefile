EXTENSION = protonbase_ivm
EXTVERSION = 1.0

TOP := $(dir $(firstword $(MAKEFILE_LIST)))
VPATH = $(TOP)

# Folders of the server library, each after those it uses.
FOLDERS = catalog changelog tableam timetravel delta stream refresh worker ddl

MODULE_big = protonbase_ivm
SOURCES = $(wildcard $(TOP)src/*.c $(FOLDERS:%=$(TOP)src/%/*.c))
OBJS = $(SOURCES:$(TOP)%.c=%.o)

# Each folder declares its own SQL objects; the install script joins them.
SQL_PARTS = $(foreach f,$(FOLDERS),$(sort $(wildcard $(TOP)src/$(f)/*.sql)))
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

# Only what the server looks up by name is exported.
PG_CPPFLAGS = -I$(TOP)src '-DPGDLLEXPORT=__attribute__((visibility("default")))'
PG_CFLAGS = -fvisibility=hidden

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(DATA_built): $(SQL_PARTS)
	cat $^ > $@

$(OBJS): %.o: %.c $(wildcard $(TOP)src/*.h $(TOP)src/*/*.h)
	@mkdir -p $(@D)
	$(COMPILE.c) -o $@ $<
