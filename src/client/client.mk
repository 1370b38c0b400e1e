# The libpq shim, its launcher and the translator's fuzzer.  Included after PGXS.

SHIM = protonbase_libpq.so
LAUNCHER = protonbase-psql
TRANSLATOR = $(wildcard $(TOP)src/translator/*.[ch])

all: $(SHIM) $(LAUNCHER)
install: install-client
uninstall: uninstall-client
clean: clean-client

# Never sanitized: it is loaded into programs that lack the sanitizers' runtime.
$(SHIM): $(TOP)src/client/shim.c $(TRANSLATOR)
	$(CC) $(filter-out -fsanitize%,$(CFLAGS)) -fPIC -shared -D_GNU_SOURCE -I$(TOP)src -I$(includedir) -o $@ \
		$(filter %.c,$^) -L$(libdir) -Wl,-rpath,'$$ORIGIN' -lpq -ldl

# The launcher finds the shim from its own place, so an installation can move.
$(LAUNCHER): $(TOP)src/client/protonbase-psql.in
	sed "s|@SHIM_FROM_BINDIR@|$$(realpath -sm --relative-to='$(bindir)' '$(pkglibdir)/$(SHIM)')|" $< > $@

install-client: $(SHIM) $(LAUNCHER)
	$(MKDIR_P) '$(DESTDIR)$(bindir)' '$(DESTDIR)$(pkglibdir)'
	$(INSTALL_SHLIB) $(SHIM) '$(DESTDIR)$(pkglibdir)/'
	$(INSTALL_SCRIPT) $(LAUNCHER) '$(DESTDIR)$(bindir)/'

uninstall-client:
	rm -f '$(DESTDIR)$(pkglibdir)/$(SHIM)' '$(DESTDIR)$(bindir)/$(LAUNCHER)'

clean-client:
	rm -f $(SHIM) $(LAUNCHER) fuzz_translator

FUZZ_SEED ?= 1
FUZZ_RUNS ?= 200000

fuzz_translator: $(TOP)test/fuzz_translator.c $(TRANSLATOR)
	$(CC) -O1 -g -Wall -fsanitize=address,undefined -fno-sanitize-recover=all \
		-I$(TOP)src -o $@ $(filter %.c,$^)

fuzz: fuzz_translator
	./fuzz_translator $(FUZZ_SEED) $(FUZZ_RUNS)

.PHONY: install-client uninstall-client clean-client fuzz
