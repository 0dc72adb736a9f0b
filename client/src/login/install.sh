# Starts the relay on a login node, and first installs dbg there if need be.
# It is fed to sh after assignments to: builds (words of PROCESSOR:DIGEST:SIZE), protocol and marker.
# The braces make sh read all of it before any of it reads standard input.
# shellcheck shell=sh disable=SC2154
{
    link=$HOME/.local/bin/dbg
    # The processor for which a build is lacking, or a dash.
    lacking=$(uname -m)
    problem="this desktop has no dbg for the cluster, which is $(uname -sm)"
    folder=/nonexistent size=
    for build in $builds; do
        if [ "Linux ${build%%:*}" = "$(uname -sm)" ]; then
            build=${build#*:}
            folder=$HOME/.dbg/builds/${build%:*} size=${build#*:} lacking=-
        fi
    done

    if [ ! -x "$folder/dbg" ] && [ -n "$size" ]; then
        part=$folder/part.$$
        if (umask 077 && mkdir -p "$folder" && : >"$part"); then
            printf '\n%s send %s\n' "$marker" "$(uname -m)"
            # cat takes the rest if the disk fills up.
            head -c "$size" | { cat >"$part" || cat >/dev/null; }
            if [ "$(wc -c <"$part")" -ne "$size" ]; then
                problem="$folder has no room for dbg; free some space"
            elif chmod 700 "$part" && problem=$("$part" __protocol 2>&1) && [ "$problem" = "$protocol" ]; then
                mv -f "$part" "$folder/dbg"
            else
                problem="this desktop's dbg does not run on the cluster, or is of another version: $problem" lacking=$(uname -m)
            fi
            rm -f "$part"
        else
            problem="$folder cannot be written; make room in the home folder, or have the site install dbg"
        fi
    fi

    if [ -x "$folder/dbg" ]; then
        case $(readlink "$link") in
        "$folder/dbg") ;;
        "$HOME"/.dbg/builds/*) ln -sf "$folder/dbg" "$link" ;;
        *) [ -e "$link" ] || [ -L "$link" ] || { mkdir -p "${link%/*}" && ln -s "$folder/dbg" "$link"; } ;;
        esac
        program=$folder/dbg
    else
        for program in "$(command -v dbg)" "$link" ""; do
            [ "$("$program" __protocol </dev/null 2>/dev/null)" = "$protocol" ] && break
        done
    fi

    if [ -n "$program" ]; then
        printf '\n%s using %s\n' "$marker" "$program"
        exec "$program" __relay
    fi
    printf '\n%s failed %s %s\n' "$marker" "$lacking" "$(printf %s "$problem" | tr '\n' ' ')"
    exit 1
}
