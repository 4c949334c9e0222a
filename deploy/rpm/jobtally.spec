# `make rpm` fills in the version and builds this. With RPM_FLAGS='--with spank' it also builds the Slurm plug-in.
%bcond_with spank

%global units /usr/lib/systemd/system
%global about jobtally tells users what their jobs did with the machine, and admins who was\
charged what.
# Libraries that are loaded at run time have the same names on every distribution, unlike their packages.
%if %{__isa_bits} == 64
%global bits ()(64bit)
%endif

Name:           jobtally
Version:        @VERSION@
Release:        1%{?dist}
Summary:        Job accounting and performance reports for HPC
License:        MIT
Source0:        %{name}-%{version}.tar.gz
BuildRequires:  gcc make
BuildRequires:  pkgconfig(glib-2.0) pkgconfig(inih) pkgconfig(jansson) pkgconfig(libcurl) pkgconfig(libmicrohttpd)
BuildRequires:  pkgconfig(libpq) pkgconfig(libzstd) pkgconfig(munge) pkgconfig(pangocairo) pkgconfig(rdkafka)
BuildRequires:  pkgconfig(zlib)
%if %{with spank}
BuildRequires:  slurm-devel
%endif

%description
%{about}

%package common
Summary:        Job accounting and performance reports for HPC: common files
BuildArch:      noarch
%description common
%{about}
This package has the shared settings, the manual, the example sites, and the
lines and the hook for Slurm and PBS.

%package collector
Summary:        Job accounting and performance reports for HPC: collector
Requires:       %{name}-common = %{version}-%{release}
Requires:       libcurl.so.4%{?bits}
Requires(post): systemd
%description collector
%{about}
This package is for compute nodes. It samples the CPU, memory, I/O and GPUs of
each Slurm or PBS job, and sends the records on by Kafka or HTTPS.

%if %{with spank}
%package spank
Summary:        Job accounting and performance reports for HPC: Slurm plug-in
Requires:       %{name}-common = %{version}-%{release}
%description spank
%{about}
This optional plug-in reads a job's counters as each step ends, which makes
short jobs exact. It fits the release of Slurm that it was built against.
%endif

%package server
Summary:        Job accounting and performance reports for HPC: services
Requires:       %{name}-client = %{version}-%{release}
Requires(post): systemd
%description server
%{about}
This package has the service that stores records in PostgreSQL and charges each
run, the unit for the API and web pages, alert rules and a dashboard.

%package client
Summary:        Job accounting and performance reports for HPC: commands
Requires:       %{name}-common = %{version}-%{release}
Requires:       libcurl.so.4%{?bits}
Requires:       (tzdata or timezone)
Recommends:     libpangocairo-1.0.so.0%{?bits}
Recommends:     (dejavu-sans-fonts or dejavu-fonts)
%description client
%{about}
This package has the command for reports, usage and administration, and the
program that puts a job's report into Slurm's mail.

%prep
%autosetup

%build
export CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"
%make_build all %{?with_spank:spank}

%install
# Each part is also installed alone, which gives its list of files.
for part in common collector server client %{?with_spank:spank}; do
    for root in %{buildroot} "$PWD/parts/$part"; do
        make install-$part DESTDIR="$root" PREFIX=%{_prefix} SYSCONFDIR=%{_sysconfdir} UNITDIR=%{units}
    done
    find "parts/$part" \( -type f -o -path "parts/$part/*jobtally*" \) \
        \( -type d -printf '%%%%dir /%%P\n' -o -printf '/%%P\n' \) |
        sed -e 's,^%{_sysconfdir}/,%%config(noreplace) &,' -e 's,/man/man.*,&*,' >$part.files
done

%post collector
systemd-sysusers jobtally-collector.conf || :
systemd-tmpfiles --create jobtally-collector.conf || :

%post server
systemd-sysusers jobtally-server.conf || :

%preun collector
[ "$1" != 0 ] || systemctl disable --now jobtally-collector.service || :

%preun server
[ "$1" != 0 ] || systemctl disable --now jobtally-ingest.service jobtally-serve.service || :

%postun collector
systemctl daemon-reload || :
[ "$1" = 0 ] || systemctl try-restart jobtally-collector.service || :

%postun server
systemctl daemon-reload || :
[ "$1" = 0 ] || systemctl try-restart jobtally-ingest.service jobtally-serve.service || :

%files common -f common.files
%license LICENSE

%files collector -f collector.files

%files server -f server.files

%files client -f client.files

%if %{with spank}
%files spank -f spank.files
%endif

%changelog
* Fri Dec 25 2026 The jobtally authors <jobtally@example.org> - 0.1.0-1
- First release.
