# make deb, make rpm: packages in build/deb and build/rpm. make check-fresh: all of it on a new Debian 12, as root.
VERSION := $(shell sed -n 's/.*JT_VERSION "\(.*\)"/\1/p' lib/base/version.h)
# The packaging tools build in a copy, as they write in and beside the tree. The tests stay out of it.
pack_source = tar -c --exclude=__pycache__ --transform='s,^,jobtally-$(VERSION)/,S' LICENSE Makefile README.md \
	CHANGELOG.md $(SOURCE_DIRECTORIES) debian deploy docs make scripts
# This make's own variables, such as BUILD, must not reach theirs.
afresh = env -u MAKEFLAGS -u MFLAGS -u MAKELEVEL -u BUILD -u CFLAGS -u PREFIX -u DESTDIR

.PHONY: deb rpm check-fresh
deb:
	@scripts/install-packages build package
	@[ "$$(dpkg-parsechangelog -S Version)" = $(VERSION) ] || \
		{ echo "debian/changelog does not start with $(VERSION), the version in lib/base/version.h." >&2; exit 1; }
	@rm -rf $(BUILD)/deb && mkdir -p $(BUILD)/deb && $(pack_source) | tar -xC $(BUILD)/deb
	@cd $(BUILD)/deb/jobtally-$(VERSION) && $(afresh) dpkg-buildpackage --build=binary --no-sign $(DEB_FLAGS)
	@rm -rf $(BUILD)/deb/jobtally-$(VERSION) && ls $(BUILD)/deb/*.deb

rpm:
	@rm -rf $(BUILD)/rpm && mkdir -p $(BUILD)/rpm/SOURCES && $(pack_source) -zf $(BUILD)/rpm/SOURCES/jobtally-$(VERSION).tar.gz
	@sed 's/@VERSION@/$(VERSION)/' deploy/rpm/jobtally.spec >$(BUILD)/rpm/jobtally.spec
	@$(afresh) rpmbuild -ba --define '_topdir $(abspath $(BUILD))/rpm' $(RPM_FLAGS) $(BUILD)/rpm/jobtally.spec
	@ls $(BUILD)/rpm/RPMS/*/*.rpm

check-fresh:
	@scripts/install-packages fresh
	@scripts/check-fresh
